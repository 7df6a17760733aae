package flows

import (
	"context"
	"fmt"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
)

// A Dive calls itself until the stack is Depth deep, loops there for Laps
// stages, and returns.
//
//mats:request Probe.dive
//mats:reply Probe.dive
type Dive struct {
	Order Order `json:"order"`
	Depth int   `json:"depth"`
	Laps  int   `json:"laps"`
	Step  int   `json:"step"`
}

// Steps returns how many stage executions the dive takes.
func (d Dive) Steps() int { return 2*d.Depth - 1 + d.Laps }

// HostDiver hosts the endpoint that takes a Dive.
func HostDiver(node *mats.Node, work Work) { HostDive(node, diver{work}) }

//mats:state Probe.dive
//mats:stage Deeper calls Probe.dive
//mats:stage Lap    takes Dive
type diveState struct {
	OrderID  int64  `json:"orderId"`
	Customer string `json:"customer"`
}

type diver struct{ work Work }

func (v diver) Start(ctx context.Context, f *DiveFlow, d Dive) (mats.Outcome, error) {
	f.State = diveState{OrderID: d.Order.ID, Customer: d.Order.Customer}
	d.Depth--
	return v.step(ctx, f, d)
}

func (v diver) OnLap(ctx context.Context, f *DiveFlow, d Dive) (mats.Outcome, error) {
	d.Laps--
	return v.step(ctx, f, d)
}

func (v diver) OnDeeper(ctx context.Context, f *DiveFlow, d Dive) (mats.Outcome, error) {
	return v.step(ctx, f, d)
}

func (v diver) step(ctx context.Context, f *DiveFlow, d Dive) (mats.Outcome, error) {
	if err := v.work(ctx, f.Stage, d.Step, d.Order); err != nil {
		return mats.Outcome{}, err
	}
	d.Step++
	switch {
	case d.Depth > 0:
		return f.Deeper(d)
	case d.Laps > 0:
		return f.Lap(d)
	}
	return f.Reply(d)
}

// HostCopies hosts n endpoints of three stages each. It does what HostPlace
// does, under other ids, to spare the repository n generated copies.
func HostCopies(node *mats.Node, work Work, n int) {
	for i := range n {
		codegen.HostStages(node, fmt.Sprintf("Copy.place%d", i), PlaceStages(place{work}), nil,
			codegen.StartStep(PlaceStages.Start),
			codegen.NextStep("Reserve", PlaceStages.OnReserve),
			codegen.NextStep("Charge", PlaceStages.OnCharge),
		)
	}
}
