package workload

import (
	"context"
	"math/rand/v2"

	"github.com/matsgen/matsgen/runtime/mats"
)

//mats:state Clearing.clear
//mats:stage Credit calls Bank.credit
//mats:stage Settle takes Payment
type clearState struct {
	Flow string `json:"flow"`
}

type clearing struct{}

func hostClearing(node *mats.Node, with Settings) {
	hostHolds(node, with.Batch)
	hostSlowAndQuick(node, with.Hurry)
	HostClear(node, clearing{}, append([]mats.HostOption{with.Batch}, with.Options...)...)
}

// Start chooses anew on every run, so two runs that both counted would differ.
func (clearing) Start(ctx context.Context, f *ClearFlow, p Payment) (mats.Outcome, error) {
	f.State.Flow = p.Flow
	e := take(p.Flow, p.Ticket)
	p.Ticket = e.give()
	switch way := rand.IntN(4); {
	case p.Await && oneIn(16):
		e.outcome = "decline"
		return then(ctx, f.Stage, e, f.Fail, decline(p.Ticket))
	case way < 2:
		e.outcome = "credit"
		return then(ctx, f.Stage, e, f.Credit, p)
	case way == 2:
		e.outcome = "settle"
		return then(ctx, f.Stage, e, func(p Payment) (mats.Outcome, error) { return f.Settle(p) }, p)
	}
	e.outcome, e.cents = "reply", p.Cents
	return then(ctx, f.Stage, e, f.Reply, Receipt{Ticket: p.Ticket})
}

func (clearing) OnCredit(ctx context.Context, f *ClearFlow, r Receipt) (mats.Outcome, error) {
	e := take(f.State.Flow, r.Ticket)
	return then(ctx, f.Stage, e, f.Reply, Receipt{Ticket: e.give()})
}

func (clearing) OnSettle(ctx context.Context, f *ClearFlow, p Payment) (mats.Outcome, error) {
	e := take(f.State.Flow, p.Ticket)
	e.cents = p.Cents
	return then(ctx, f.Stage, e, f.Reply, Receipt{Ticket: e.give()})
}
