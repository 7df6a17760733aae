package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

type (
	plan struct {
		Customer, Invoice string
	}
	planFlow struct {
		*mats.Stage
		State struct{}
	}
	planStages struct{}
	payment    struct{ Amount int }
)

// A billing is a second service beside the shop. Its flows await their invoice, or die without one.
type billing struct {
	*shop
	node  *mats.Node
	store *sqlite.Store
	plans mats.Endpoint[plan, int]
	// ran gets each payment and tick that has committed.
	ran chan string
}

func openBilling(t *testing.T, hostMore ...func(*mats.Node)) *billing {
	b := &billing{shop: memoryShop(t), ran: make(chan string, 10)}
	store, err := sqlite.Open(filepath.Join(t.TempDir(), "db"))
	b.check(err)
	b.store = store
	t.Cleanup(func() { _ = store.Close() })
	b.node, err = mats.New(mats.Config{App: "billing", Broker: b.broker, Store: store, Logger: slog.New(slog.DiscardHandler)})
	b.check(err)
	note := func(s *mats.Stage, text string) {
		s.AfterCommit(func(context.Context) error { b.ran <- text; return nil })
	}
	key := codegen.KeyOf(func(p plan) string { return p.Customer })
	codegen.HostStages(b.node, "Bill.plan", planStages{}, codegen.Keyed(nil, key),
		codegen.StartStep(func(_ planStages, _ context.Context, f *planFlow, p plan) (mats.Outcome, error) {
			if p.Invoice == "" {
				return mats.Outcome{}, mats.Refuse(errors.New("no invoice"))
			}
			return codegen.AwaitOutcome(f.Stage, "Paid", p.Invoice)
		}),
		codegen.AwaitStep("Paid", func(_ planStages, _ context.Context, f *planFlow, p payment) (mats.Outcome, error) {
			note(f.Stage, fmt.Sprint("paid ", p.Amount))
			return codegen.ReplyOutcome(f.Stage, p.Amount)
		}))
	mats.Schedule(b.node, "Bill.leap", "0 3 29 2 *", "Europe/Oslo", func(_ context.Context, s *mats.Stage, _ time.Time) error {
		note(s, s.TraceID())
		return nil
	})
	for _, host := range hostMore {
		host(b.node)
	}
	b.plans = codegen.NewEndpoint[plan, int](b.node, "Bill.plan", key)
	b.check(b.node.Start(t.Context()))
	t.Cleanup(func() { _ = b.node.Stop(context.Background()) })
	return b
}

func (b *billing) send(customer, invoice string) {
	b.Helper()
	b.check(b.plans.Send(b.Context(), plan{customer, invoice}, mats.TraceID("t-"+invoice)))
}

func (b *billing) await(customer, traceID string, activity mats.Activity, queued int) {
	b.Helper()
	testserver.Eventually(b, traceID+" is "+string(activity), func() bool {
		s, _ := codegen.Status(b.Context(), b.node, "Bill.plan", customer)
		return s.TraceID == traceID && s.Activity == activity && s.Queued == queued
	})
}

func TestFlowsAreListedShownAndResumed(t *testing.T) {
	b := openBilling(t)
	b.expect("flows list", 0, `^Nothing waits`)
	b.send("42", "inv1")
	b.send("42", "inv2")
	b.await("42", "t-inv1", mats.Awaiting, 1)
	b.expect("flows list Bill.plan", 0, `^Bill.plan:Paid +awaiting +42 +inv1 +\S+Z +- +t-inv1 +cancel, resume$`, `^Bill.plan +queued +42 .* t-inv2 +-$`)
	after := regexp.MustCompile(`-after \S+`).FindString(b.expect("flows list -limit 1", 0, `There is more`))
	if rest := b.expect("flows list "+after, 0); strings.Count(rest, "t-inv") != 1 {
		t.Errorf("the second page is:\n%s", rest)
	}
	b.expect("flows list -trace-id t-inv2 -json", 0, `"activity": "queued"`)
	b.expect("flows list Bill.plam", 1, `did you mean "Bill.plan"`)
	b.expect("flows list -limit 501", 2, `1 to 500`)
	b.expect("flows show Bill.plan 42", 0, `^Activity +awaiting$`, `^Behind it +1 request$`, `queued .* t-inv2`)
	b.expect("flows show Bill.plan 43", 1, `nothing of Bill.plan has or awaits the key "43"`)

	b.expect(`flows resume Bill.plan:Paid inv1 {"Amuont":7}`, 2, `unknown field "Amuont"`)
	b.expect(`flows resume Bill.plan inv1 {}`, 2, `no stage that awaits; give Bill.plan:Paid`)
	b.expect(`flows cancel Bill.leap 42 -yes`, 2, `no keyed endpoint$`)
	b.expect(`flows resume Bill.plan:Paid inv9 {}`, 1, `no flow is waiting`)
	b.expect(`flows resume Bill.plan:Paid inv1 {"Amount":7}`, 0, `^The flow is resumed`, `by=`)
	if ran := <-b.ran; ran != "paid 7" {
		t.Errorf("the stage noted %q", ran)
	}

	b.check(b.node.Stop(t.Context()))
	b.expect("flows show Bill.plan 42", 1, `have no such flow, but this may not be all`)
	if output := b.expect("flows list", 1, `this may not be all`, `Bill: No replica answers for Bill.leap, Bill.plan`); strings.Contains(output, "Nothing waits") {
		t.Errorf("a stopped service has nothing:\n%s", output)
	}
}

func TestCancellingAsksAboutOneFlow(t *testing.T) {
	b := openBilling(t)
	b.send("42", "inv1")
	b.send("42", "inv2")
	b.await("42", "t-inv1", mats.Awaiting, 1)
	b.expect("flows cancel Bill.plan 42", 2, `no terminal`)
	b.attended, b.typed = true, "n\n"
	b.expect("flows cancel Bill.plan 42", 1, `t-inv1 has been awaiting at Bill.plan:Paid`, `nothing was cancelled`)

	b.typed, b.meanwhile = "y\n", func() {
		_ = codegen.Cancel(t.Context(), b.node, "Bill.plan", "42", nil)
	}
	b.expect("flows cancel Bill.plan 42", 1, `moved on`)
	b.meanwhile = nil
	b.await("42", "t-inv2", mats.Awaiting, 0)
	b.expect("flows cancel Bill.plan 42", 0, `The flow is cancelled`)
	b.expect("flows cancel Bill.plan 42 -yes", 1, `no flow is live`)
}

func TestUnblockingLetsAnEarlyRequestGoOn(t *testing.T) {
	b := openBilling(t)
	tx := b.store.DB().MustBegin()
	b.check(b.plans.Send(t.Context(), plan{"42", "lost"}, mats.InTx(tx)))
	tx.MustExec("DELETE FROM mats_outbox")
	b.check(tx.Commit())
	b.send("42", "inv2")
	b.shop.await("flows list", 0, "early")
	b.expect("flows show Bill.plan 42", 0, `^Bill.plan +early +42 +[0-9a-f-]{36} .* t-inv2 +unblock$`)
	b.expect("flows unblock Bill.plan 42", 2, `no terminal`)
	b.attended, b.typed = true, "y\n"
	b.expect("flows unblock Bill.plan 42", 0, `t-inv2 is early, and waits for`, `The key is unblocked`)
	b.await("42", "t-inv2", mats.Awaiting, 0)
	b.expect("flows unblock Bill.plan 42 -yes", 1, `no request of Bill.plan`)
}

func TestKeysThatLookLikeFlagsOrLikeEachOther(t *testing.T) {
	b := openBilling(t)
	for i, customer := range []string{"-5", "-x", "a", "a "} {
		invoice := fmt.Sprint("inv", i+1)
		b.send(customer, invoice)
		b.await(customer, "t-"+invoice, mats.Awaiting, 0)
	}
	b.expect("flows list", 0, `awaiting +a +inv3`, `awaiting +"a " +inv4`)
	b.expect("flows list -key A", 0, `^Nothing that waits matches`)
	b.expect("flows cancel Bill.plan -5 -yes", 0, `The flow is cancelled`)
	b.expect("flows cancel Bill.plan -x -yes", 2, `after the flags and "--"`)
	b.expect("flows cancel -yes Bill.plan -- -x", 0, `The flow is cancelled`)
}

func TestLettersShowTheKeysThatTheyHold(t *testing.T) {
	b := openBilling(t)
	const customer = "\x1b[2Jbakery"
	b.send(customer, "")
	b.send(customer, "inv1")
	b.await(customer, "t-", mats.Dead, 1)
	testserver.Eventually(t, "the letter has come", func() bool {
		_, stdout, _ := b.run("dlq", "find", "bakery")
		return stdout != ""
	})
	output := b.expect("dlq list Bill.plan", 0, `no invoice \(key \\x1b\[2Jbakery, with 1 request behind it\)`) +
		b.expect("dlq show Bill.plan t-", 0, `^Key +\S+bakery, with 1 request behind it`) +
		b.expectSoon("status", 1, `^blocked keys +Bill.plan +1 request waits behind 1 dead letter`) +
		b.expect("flows list", 0, `dead \(1 behind\)`) + b.expect("flows show Bill.plan "+customer, 0, `^Activity +dead`)
	if strings.Contains(output, "\x1b") {
		t.Errorf("a key reached the terminal as it is:\n%q", output)
	}
	b.attended, b.typed = true, "n\n"
	b.expect("dlq delete Bill.plan -all", 1, `bakery, with 1 request behind it`, `1 letter with a key.* cancels its flow, runs its undos`)
	b.expect("flows cancel Bill.plan -yes "+customer, 0)
	b.expect("dlq list Bill.plan", 0, `\[ended\] no invoice`, `^\[ended\] marks 1 letter`)
	b.expect("dlq show Bill.plan t-", 0, `^Reissue +pointless`)
}

func TestOnlyTheLastLetterOfATraceIDHoldsTheKey(t *testing.T) {
	b := openBilling(t)
	b.send("42", "")
	b.await("42", "t-", mats.Dead, 0)
	b.expect("flows cancel Bill.plan 42 -yes", 0)
	b.send("42", "")
	testserver.Eventually(t, "both letters have come", func() bool {
		_, stdout, _ := b.run("dlq", "find", "invoice", "Bill.plan")
		return strings.Contains(stdout, "2 dead letters")
	})
	b.expect("dlq list Bill.plan", 0, `\[ended\] .*no longer held\)\n.*t- +no invoice \(key 42, with 0 requests`)
}

func TestCancellingSaysThatAnUndoKeepsTheKey(t *testing.T) {
	b := openBilling(t, func(node *mats.Node) {
		key := codegen.KeyOf(func(p plan) string { return p.Customer })
		codegen.HostFunc(node, "Bank.charge", func(context.Context, *mats.Stage, int) (int, error) { return 1, nil }, nil)
		codegen.HostStages(node, "Bill.order", planStages{}, codegen.Keyed(nil, key),
			codegen.StartStep(func(_ planStages, _ context.Context, f *planFlow, _ plan) (mats.Outcome, error) {
				return codegen.CallOutcome(f.Stage, "Charge", "Bank.charge", 1)
			}),
			codegen.NextStep("Charge", func(_ planStages, _ context.Context, f *planFlow, _ int) (mats.Outcome, error) {
				return codegen.AwaitOutcome(f.Stage, "Paid", "inv1")
			}).Undo("Bank.unhosted"),
			codegen.AwaitStep("Paid", func(_ planStages, _ context.Context, f *planFlow, _ payment) (mats.Outcome, error) {
				return codegen.EndOutcome(f.Stage)
			}))
	})
	b.check(codegen.NewTerminator[plan](b.node, "Bill.order").Send(t.Context(), plan{Customer: "42"}))
	testserver.Eventually(t, "the flow awaits", func() bool {
		s, _ := codegen.Status(t.Context(), b.node, "Bill.order", "42")
		return s.Activity == mats.Awaiting
	})
	b.expect("flows cancel Bill.order 42 -yes", 0, `The flow is cancelled`)
	b.expect("flows cancel Bill.order 42 -yes", 2, `keeps its key until its undos have answered`)
	b.check(codegen.Cancel(t.Context(), b.node, "Bill.order", "42", nil))
}

func TestSchedulesAreListedAndRun(t *testing.T) {
	b := openBilling(t)
	b.expect("schedules list", 0, `^Bill.leap +billing +0 3 29 2 \* +Europe/Oslo +\d+-02-29T02:00:00Z +1$`)
	b.expect("schedules run Bill.leap", 2, `no terminal`)
	b.expect("schedules run Bill.leep -yes", 1, `did you mean "Bill.leap"`)
	if output := b.expect("schedules run Bill.leap -yes", 0); !strings.Contains(output, "trace id "+<-b.ran) {
		t.Errorf("the run has another trace id than:\n%s", output)
	}
}
