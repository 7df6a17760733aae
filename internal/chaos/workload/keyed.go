package workload

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
)

// holdTime is how long a confirmation waits for its flow.
const holdTime = 5 * time.Second

// Errand names a keyed flow.
//
//mats:request Bank.ordered key=Key
//mats:reply Bank.ordered
//mats:request Bank.unique key=Key unique
//mats:reply Bank.unique
//mats:request Bank.reserve
//mats:request Bank.confirm
type Errand struct {
	Key  string `json:"key"`
	Flow string `json:"flow"`
}

// Reservation is a success that must be undone unless its flow keeps it and succeeds.
//
//mats:reply Bank.reserve
//mats:request Bank.unreserve
type Reservation struct {
	Errand Errand `json:"errand"`
	ID     string `json:"id"`
}

// Confirmation is what a resume brings.
type Confirmation struct {
	ID string `json:"id"`
}

// Bank.ordered goes through every kind of wait, so that a cancel may find it in any.
//
//mats:state Bank.ordered
//mats:stage Many      gathers Bank.reserve catch timeout=2s undo=Bank.unreserve
//mats:stage One       calls   Bank.reserve undo=Bank.unreserve
//mats:stage Confirmed awaits  Confirmation catch timeout=1s
//mats:stage Finish    takes   Errand
type orderedState struct {
	Errand Errand `json:"errand"`
}

//mats:state Bank.unique
//mats:stage One    calls Bank.reserve undo=Bank.unreserve
//mats:stage Finish takes Errand
type uniqueState struct{}

type (
	ordered struct{ bank *BankClient }
	unique  struct{}
)

// hostKeyed hosts the callees too, so that one database has all events in one order.
func hostKeyed(node *mats.Node, batch mats.HostOption) {
	HostOrdered(node, ordered{NewBankClient(node)}, batch)
	HostUnique(node, unique{}, batch)
	HostReserve(node, func(ctx context.Context, s *mats.Stage, e Errand) (Reservation, error) {
		r := Reservation{Errand: e, ID: randomID()}
		return r, e.record(ctx, s, event{kind: "reserved", detail: r.ID})
	}, batch)
	HostUnreserve(node, func(ctx context.Context, s *mats.Stage, r Reservation) error {
		return r.Errand.record(ctx, s, event{kind: "undone", detail: r.ID})
	}, batch)
	HostConfirm(node, func(ctx context.Context, s *mats.Stage, e Errand) error {
		resumed := event{kind: "resumed", detail: randomID(), expires: time.Now().Add(holdTime)}
		err := ResumeOrderedConfirmed(ctx, node, e.Flow, Confirmation{ID: resumed.detail}, mats.Hold(holdTime))
		if errors.Is(err, mats.ErrNotWaiting) {
			return nil
		} else if err != nil {
			return err
		}
		return e.record(ctx, s, resumed)
	}, batch)
}

// soon is a delay of about the time that a few stages take.
func soon() mats.Timer { return mats.After(time.Millisecond + rand.N(400*time.Millisecond)) }

// Start asks for up to three confirmations, which race the flow to its await, and each other.
func (o ordered) Start(ctx context.Context, f *OrderedFlow, e Errand) (mats.Outcome, error) {
	f.State.Errand = e
	for range rand.IntN(4) {
		if err := o.bank.Confirm.Send(ctx, e, soon()); err != nil {
			return mats.Outcome{}, err
		}
	}
	requests := []Errand{e, e, e}[:rand.IntN(4)]
	return after(ctx, f.Stage, e, f.Many, requests, event{kind: "started"})
}

func (ordered) OnMany(ctx context.Context, f *OrderedFlow, results []mats.Result[Reservation]) (mats.Outcome, error) {
	events := []event{{kind: "continued"}}
	for _, result := range results {
		if result.Failure == nil {
			events = append(events, event{kind: "kept", detail: result.Value.ID})
		}
	}
	return after(ctx, f.Stage, f.State.Errand, f.One, f.State.Errand, events...)
}

func (ordered) OnOne(ctx context.Context, f *OrderedFlow, r Reservation) (mats.Outcome, error) {
	return after(ctx, f.Stage, r.Errand, f.Confirmed, r.Errand.Flow, event{kind: "kept", detail: r.ID}, event{kind: "awaits"})
}

// OnConfirmed sometimes awaits the same key again, which no repeat may reach.
func (ordered) OnConfirmed(ctx context.Context, f *OrderedFlow, c Confirmation) (mats.Outcome, error) {
	e, received := f.State.Errand, event{kind: "received", detail: c.ID}
	if oneIn(4) {
		return after(ctx, f.Stage, e, f.Confirmed, e.Flow, received)
	}
	return after(ctx, f.Stage, e, f.finishSoon, e, received)
}

func (ordered) OnConfirmedFailed(ctx context.Context, f *OrderedFlow, _ *mats.Failure) (mats.Outcome, error) {
	return after(ctx, f.Stage, f.State.Errand, f.finishSoon, f.State.Errand, event{kind: "continued"})
}

func (f *OrderedFlow) finishSoon(e Errand) (mats.Outcome, error) {
	if oneIn(3) {
		return f.Finish(e, mats.Direct())
	}
	return f.Finish(e, soon())
}

func (ordered) OnFinish(ctx context.Context, f *OrderedFlow, e Errand) (mats.Outcome, error) {
	if oneIn(4) {
		return after(ctx, f.Stage, e, f.Fail, decline(""), event{kind: "ended", detail: "declined"})
	}
	return after(ctx, f.Stage, e, f.Reply, e, event{kind: "ended", detail: "replied"})
}

func (unique) Start(ctx context.Context, f *UniqueFlow, e Errand) (mats.Outcome, error) {
	return after(ctx, f.Stage, e, f.One, e, event{kind: "started"})
}

func (unique) OnOne(ctx context.Context, f *UniqueFlow, r Reservation) (mats.Outcome, error) {
	finish := func(e Errand) (mats.Outcome, error) { return f.Finish(e, soon()) }
	return after(ctx, f.Stage, r.Errand, finish, r.Errand, event{kind: "kept", detail: r.ID})
}

func (unique) OnFinish(ctx context.Context, f *UniqueFlow, e Errand) (mats.Outcome, error) {
	return after(ctx, f.Stage, e, f.Reply, e, event{kind: "ended", detail: "replied"})
}

//mats:state Teller.answer receives Bank.ordered
type answerState struct {
	Errand Errand `json:"errand"`
}

type answer struct{}

func (answer) OnReply(ctx context.Context, f *AnswerFlow, _ Errand) (mats.Outcome, error) {
	return f.answered(ctx, "replied")
}

func (answer) OnFailed(ctx context.Context, f *AnswerFlow, failure *mats.Failure) (mats.Outcome, error) {
	return f.answered(ctx, failure.Code)
}

func (f *AnswerFlow) answered(ctx context.Context, how string) (mats.Outcome, error) {
	if _, err := f.Tx().ExecContext(ctx, `DELETE FROM errands WHERE flow = $1`, f.State.Errand.Flow); err != nil {
		return mats.Outcome{}, err
	}
	if err := f.State.Errand.record(ctx, f.Stage, event{kind: "answered", detail: how}); err != nil {
		return mats.Outcome{}, err
	}
	return f.End()
}
