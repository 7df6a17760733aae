package matstest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/matstest"
)

type renewal struct {
	*mats.Stage
	State string
}

var byInitial = codegen.KeyOf(func(request string) string { return request[:1] })

func renew(_ context.Context, f *renewal, request string) (mats.Outcome, error) {
	f.State = request
	return codegen.CallOutcome(f.Stage, "Charge", "Bank.charge", request, byInitial)
}

// hostRenew hosts an endpoint that charges, awaits a receipt, and replies with that a day later.
func hostRenew(node *mats.Node) (renewals, charges mats.Endpoint[string, string]) {
	codegen.HostStages(node, "Plan.renew", struct{}{}, codegen.Keyed(nil, byInitial),
		codegen.StartStep(func(_ struct{}, ctx context.Context, f *renewal, request string) (mats.Outcome, error) {
			return renew(ctx, f, request)
		}),
		codegen.NextStep("Charge", func(_ struct{}, _ context.Context, f *renewal, _ string) (mats.Outcome, error) {
			return codegen.AwaitOutcome(f.Stage, "Receipt", f.State)
		}).Undo("Bank.refund"),
		codegen.AwaitStep("Receipt", func(_ struct{}, _ context.Context, f *renewal, receipt string) (mats.Outcome, error) {
			return codegen.NextOutcome(f.Stage, "Done", receipt, mats.After(24*time.Hour))
		}),
		codegen.NextStep("Done", func(_ struct{}, _ context.Context, f *renewal, receipt string) (mats.Outcome, error) {
			return codegen.ReplyOutcome(f.Stage, receipt)
		}))
	return codegen.NewEndpoint[string, string](node, "Plan.renew", byInitial), codegen.NewEndpoint[string, string](node, "Bank.charge", byInitial)
}

func receipt(ctx context.Context, node *mats.Node, key string) error {
	return codegen.Resume(ctx, node, "Plan.renew", "Receipt", key, "paid "+key, []mats.SendOption{mats.Hold(48 * time.Hour)})
}

func TestKeyedFlows(t *testing.T) {
	for name, options := range map[string][]matstest.Option{"plain": nil, "rerun": {matstest.Rerun()}} {
		t.Run(name, func(t *testing.T) {
			f := matstest.New(t, options...)
			node := f.Node("plans")
			renewals, charges := hostRenew(node)
			bank := matstest.Fake(f, charges).Answer(func(request string) (string, error) { return "charge " + request, nil })
			refunds := matstest.FakeTerminator(f, codegen.NewTerminator[string](node, "Bank.refund"))

			first, second, third := matstest.Request(f, renewals, "a1"), matstest.Request(f, renewals, "a2"), matstest.Request(f, renewals, "a3")
			must(t, receipt(t.Context(), node, "a2"))
			equal(t, bank.Requests(), []string{"a1"})
			status, err := codegen.Status(t.Context(), node, "Plan.renew", "a")
			must(t, err)
			equal(t, status, mats.Status{Stage: "Plan.renew:Receipt", TraceID: status.TraceID, Activity: mats.Awaiting, Since: f.Now(), Queued: 2})

			must(t, codegen.Cancel(t.Context(), node, "Plan.renew", "a", nil))
			_, err = first.Reply()
			failure, _ := errors.AsType[*mats.Failure](err)
			equal(t, failure, &mats.Failure{Code: mats.CodeCancelled, Message: "Plan.renew was cancelled by plans"})
			equal(t, refunds.Requests(), []string{"charge a1"})

			f.Advance(24*time.Hour - time.Millisecond)
			equal(t, second.Answered(), false)
			f.Advance(time.Millisecond)
			reply, err := second.Reply()
			must(t, err)
			equal(t, reply, "paid a2")
			equal(t, second.Path(), []string{"Plan.renew", "Bank.charge", "Plan.renew:Charge", "Plan.renew:Receipt", "Plan.renew:Done"})
			equal(t, third.Path(), []string{"Plan.renew", "Bank.charge", "Plan.renew:Charge"})
			equal(t, matstest.Sent(f, renewals), []string{"a1", "a2", "a3"})
		})
	}
}

func TestHoldFollowsTheClock(t *testing.T) {
	f := matstest.New(t)
	node := f.Node("plans")
	renewals, charges := hostRenew(node)
	matstest.Fake(f, charges).Reply("charged")
	f.Start()
	must(t, receipt(t.Context(), node, "a"))
	f.Advance(48*time.Hour - time.Millisecond)
	equal(t, node.Describe().Unclaimed, 0)
	f.Advance(time.Millisecond)
	equal(t, node.Describe().Unclaimed, 1)

	must(t, receipt(t.Context(), node, "a"))
	matstest.Request(f, renewals, "a")
	f.Advance(7*24*time.Hour - time.Millisecond)
	equal(t, errors.Is(receipt(t.Context(), node, "a"), mats.ErrNotWaiting), true)
	f.Advance(time.Millisecond)
	must(t, receipt(t.Context(), node, "a"))
}

func TestRunStageThatHoldsAResumeAndCallsAKeyedEndpoint(t *testing.T) {
	f := matstest.New(t)
	node := f.Node("plans")
	result := matstest.RunStage(f, node, func(ctx context.Context, f *renewal, request string) (mats.Outcome, error) {
		if err := receipt(ctx, node, request); err != nil {
			return mats.Outcome{}, err
		}
		return renew(ctx, f, request)
	}, "", "a1")
	equal(t, result.Outcome, matstest.Outcome{Kind: matstest.Calls, Stage: "Charge", Endpoint: "Bank.charge"})
	equal(t, matstest.Value[string](result), "a1")
}
