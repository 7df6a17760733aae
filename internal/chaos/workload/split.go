package workload

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
)

// Bank.split is a saga that uses every kind of wait. Its state holds a ticket for
// the stage that comes next, so a join, a timeout or a resume that fired twice
// would take it twice. The ticket of a hold is taken when the saga succeeds, or
// else by the hold's undo: never by both, and never by neither.
//
//mats:state Bank.split
//mats:stage Holds   gathers Clearing.hold catch timeout=2s undo=Clearing.release
//mats:stage Extra   calls   Clearing.hold catch timeout=2s undo=Clearing.release
//mats:stage Verdict awaits  Note          catch timeout=2s
//mats:stage Finish  takes   Note
type splitState struct {
	Flow   string   `json:"flow"`
	Cents  int64    `json:"cents"`
	Ticket string   `json:"ticket"`
	Held   []string `json:"held"`
}

// Hold is a cent that has been set aside.
//
//mats:reply Clearing.hold
//mats:request Clearing.release
type Hold struct {
	Flow   string `json:"flow"`
	Ticket string `json:"ticket"`
}

// Asked tells that a saga awaits its verdict, with a ticket for each subscription.
//
//mats:topic Bank.asked
type Asked struct {
	Flow     string `json:"flow"`
	Approver string `json:"approver"`
	Auditor  string `json:"auditor"`
}

type split struct{ bank *BankClient }

// hostSplit takes no AtLeastOnce, which waits do not allow.
func hostSplit(node *mats.Node, batch mats.HostOption) {
	HostSplit(node, split{NewBankClient(node)}, batch)
	SubscribeAsked(node, "Bank.approver", func(ctx context.Context, s *mats.Stage, a Asked) error {
		e := take(a.Flow, a.Approver)
		if !oneIn(8) { // else the saga times out
			err := ResumeSplitVerdict(ctx, node, a.Flow, Note{Flow: a.Flow, Ticket: e.give()})
			if errors.Is(err, mats.ErrNotWaiting) {
				e.gave = nil
			} else if err != nil {
				return err
			}
		}
		return e.record(ctx, s)
	}, batch)
}

// step begins the entry of a stage, and passes the state's ticket on.
func (f *SplitFlow) step(outcome string, tickets ...string) *entry {
	e := take(f.State.Flow, append(tickets, f.State.Ticket)...)
	e.outcome, f.State.Ticket = outcome, e.give()
	return e
}

func (split) Start(ctx context.Context, f *SplitFlow, p Payment) (mats.Outcome, error) {
	f.State = splitState{Flow: p.Flow, Cents: p.Cents, Ticket: p.Ticket}
	e := f.step("")
	e.cents = -p.Cents
	requests := make([]Note, rand.IntN(4))
	for i := range requests {
		requests[i] = Note{Flow: p.Flow, Ticket: e.give()}
	}
	return then(ctx, f.Stage, e, f.Holds, requests)
}

func (split) OnHolds(ctx context.Context, f *SplitFlow, results []mats.Result[Hold]) (mats.Outcome, error) {
	e := f.step("joined")
	for _, result := range results {
		if result.Failure == nil {
			f.State.Held = append(f.State.Held, result.Value.Ticket)
		} else if result.Failure.Code == mats.CodeTimeout {
			e.outcome = mats.CodeTimeout
		}
	}
	return then(ctx, f.Stage, e, f.Extra, Note{Flow: e.flow, Ticket: e.give()})
}

func (s split) OnExtra(ctx context.Context, f *SplitFlow, h Hold) (mats.Outcome, error) {
	f.State.Held = append(f.State.Held, h.Ticket)
	return s.ask(ctx, f, f.step("held"))
}

func (s split) OnExtraFailed(ctx context.Context, f *SplitFlow, failure *mats.Failure) (mats.Outcome, error) {
	return s.ask(ctx, f, f.step(failure.Code))
}

func (s split) ask(ctx context.Context, f *SplitFlow, e *entry) (mats.Outcome, error) {
	if err := s.bank.Asked.Publish(ctx, Asked{Flow: e.flow, Approver: e.give(), Auditor: e.give()}); err != nil {
		return mats.Outcome{}, err
	}
	return then(ctx, f.Stage, e, f.Verdict, e.flow)
}

func (split) OnVerdict(ctx context.Context, f *SplitFlow, verdict Note) (mats.Outcome, error) {
	if oneIn(3) {
		e := f.step("decline", verdict.Ticket)
		return then(ctx, f.Stage, e, f.Fail, decline(f.State.Ticket))
	}
	if err := f.step("approve", verdict.Ticket).record(ctx, f.Stage); err != nil {
		return mats.Outcome{}, err
	}
	return f.Finish(Note{}, mats.After(rand.N(500*time.Millisecond)))
}

func (split) OnVerdictFailed(ctx context.Context, f *SplitFlow, failure *mats.Failure) (mats.Outcome, error) {
	e := f.step(failure.Code)
	return then(ctx, f.Stage, e, f.Fail, decline(f.State.Ticket))
}

func (split) OnFinish(ctx context.Context, f *SplitFlow, _ Note) (mats.Outcome, error) {
	e := f.step("", f.State.Held...)
	e.cents = f.State.Cents + int64(len(f.State.Held))
	return then(ctx, f.Stage, e, f.Reply, Receipt{Ticket: f.State.Ticket})
}

//mats:state Clearing.hold
//mats:stage Place takes Note
type holdState struct{}

type hold struct{}

func hostHolds(node *mats.Node, batch mats.HostOption) {
	HostHold(node, hold{}, batch)
	HostRelease(node, func(ctx context.Context, s *mats.Stage, h Hold) error {
		e := take(h.Flow, h.Ticket)
		e.cents = 1
		return e.record(ctx, s)
	}, batch)
	SubscribeAsked(node, "Clearing.auditor", func(ctx context.Context, s *mats.Stage, a Asked) error {
		return take(a.Flow, a.Auditor).record(ctx, s)
	}, batch)
}

// Start sometimes dawdles for about as long as its caller waits.
func (hold) Start(_ context.Context, f *HoldFlow, n Note) (mats.Outcome, error) {
	if oneIn(10) {
		return f.Place(n, mats.After(time.Second+rand.N(1500*time.Millisecond)))
	}
	return f.Place(n, mats.Direct())
}

func (hold) OnPlace(ctx context.Context, f *HoldFlow, n Note) (mats.Outcome, error) {
	e := take(n.Flow, n.Ticket)
	if oneIn(8) {
		e.outcome = "decline"
		return then(ctx, f.Stage, e, f.Fail, decline(""))
	}
	e.cents = -1
	return then(ctx, f.Stage, e, f.Reply, Hold{Flow: n.Flow, Ticket: e.give()})
}
