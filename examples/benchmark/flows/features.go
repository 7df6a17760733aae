package flows

import (
	"context"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
)

// A Trial uses one feature of the flow model at size N. Its stages do no SQL of
// their own, so its time is the runtime's.
//
//mats:request Feature.try
//mats:reply Feature.try
//mats:request Feature.leaf
//mats:reply Feature.leaf
//mats:request Feature.revert
//mats:topic Feature.tried
type Trial struct {
	Feature string `json:"feature"`
	N       int    `json:"n"`
}

//mats:state Feature.try
//mats:stage Plain  calls   Feature.leaf
//mats:stage Timed  calls   Feature.leaf timeout=1h
//mats:stage Undone calls   Feature.leaf undo=Feature.revert
//mats:stage Many   gathers Feature.leaf
//mats:stage Parked awaits  Trial
//mats:stage Moved  takes   Trial
//mats:goto  Again  Feature.try
type tryState struct{}

type trials struct{ client *FeatureClient }

// CodeUndone is the failure that ends a trial of undos.
const CodeUndone = "undone"

// HostTrials hosts Feature.try and all that it needs.
func HostTrials(node *mats.Node) {
	HostTry(node, trials{NewFeatureClient(node)})
	HostLeaf(node, func(_ context.Context, _ *mats.Stage, t Trial) (Trial, error) { return t, nil })
	HostRevert(node, func(context.Context, *mats.Stage, Trial) error { return nil })
	SubscribeTried(node, "Feature.resumer", func(ctx context.Context, s *mats.Stage, t Trial) error {
		return ResumeTryParked(ctx, node, s.TraceID(), t)
	})
}

// Start uses the feature N times in a row, or once at size N.
func (v trials) Start(ctx context.Context, f *TryFlow, t Trial) (mats.Outcome, error) {
	if t.N == 0 && t.Feature == "undo" {
		return f.Fail(&mats.Failure{Code: CodeUndone})
	} else if t.N == 0 {
		return f.Reply(t)
	}
	next := Trial{Feature: t.Feature, N: t.N - 1}
	switch t.Feature {
	case "call":
		return f.Plain(next)
	case "timeout":
		return f.Timed(next)
	case "undo":
		return f.Undone(next)
	case "direct":
		return f.Moved(next, mats.Direct())
	case "timer":
		return f.Moved(next, mats.After(time.Millisecond))
	case "goto":
		return f.Again(next)
	case "gather":
		return f.Many(make([]Trial, t.N))
	case "topic+await":
		if err := v.client.Tried.Publish(ctx, next); err != nil {
			return mats.Outcome{}, err
		}
		return f.Parked(f.TraceID())
	case "attach KB":
		if err := f.Attach("data", make([]byte, t.N<<10)); err != nil {
			return mats.Outcome{}, err
		}
		return f.Plain(Trial{})
	}
	return mats.Outcome{}, mats.Refuse(fmt.Errorf("there is no feature %q", t.Feature))
}

func (v trials) OnPlain(ctx context.Context, f *TryFlow, t Trial) (mats.Outcome, error) {
	return v.Start(ctx, f, t)
}

func (v trials) OnTimed(ctx context.Context, f *TryFlow, t Trial) (mats.Outcome, error) {
	return v.Start(ctx, f, t)
}

func (v trials) OnUndone(ctx context.Context, f *TryFlow, t Trial) (mats.Outcome, error) {
	return v.Start(ctx, f, t)
}

func (v trials) OnParked(ctx context.Context, f *TryFlow, t Trial) (mats.Outcome, error) {
	return v.Start(ctx, f, t)
}

func (v trials) OnMoved(ctx context.Context, f *TryFlow, t Trial) (mats.Outcome, error) {
	return v.Start(ctx, f, t)
}

func (trials) OnMany(_ context.Context, f *TryFlow, replies []Trial) (mats.Outcome, error) {
	return f.Reply(Trial{N: len(replies)})
}
