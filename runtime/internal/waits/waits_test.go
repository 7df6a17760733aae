package waits_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/database"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/relay"
	"github.com/matsgen/matsgen/runtime/internal/txn"
	"github.com/matsgen/matsgen/runtime/internal/waits"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

type stoppedClock struct{ driver.Clock }

func (stoppedClock) Now() time.Time { return time.UnixMilli(1) }

// A rig is a Table on SQLite. Its transactions send nothing, so it has no broker.
type rig struct {
	*testing.T
	*waits.Table
	txns *txn.Manager
	// timeToLive makes its flows non-persistent.
	timeToLive    int64
	lateSuccesses int
}

func newRig(t *testing.T) *rig {
	r, logger := &rig{T: t}, slog.New(slog.DiscardHandler)
	file, err := sqlite.Open(filepath.Join(t.TempDir(), "db"))
	r.check(err)
	t.Cleanup(func() { r.check(file.Close()) })
	r.check(driver.StoreOf(file).Migrate(t.Context()))
	db := database.New(database.Config{Store: driver.StoreOf(file), Logger: logger})
	r.Table = &waits.Table{Database: db, Clock: stoppedClock{}, LateSuccess: func(*flow.Envelope) { r.lateSuccesses++ }}
	withoutOutbox := database.New(database.Config{}).StartRelay(relay.NewPublisher(nil, logger))
	r.txns = &txn.Manager{
		Database: db, Relay: withoutOutbox, Clock: stoppedClock{}, Life: lifecycle.New(),
		BeforeSend: func(context.Context, flow.Outgoing) (any, error) { return nil, nil },
	}
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) begin() *txn.Tx {
	tx := r.txns.Begin(time.Time{})
	r.Cleanup(tx.Rollback)
	return tx
}

const state = `"the parked state"`

func (r *rig) decide(decision flow.Decision) flow.Changes {
	first, err := flow.Start(flow.Initiation{Flow: flow.Identity{ID: uuid.New()}, To: "caller", TimeToLive: r.timeToLive}, 1)
	r.check(err)
	changes, err := flow.Apply(flow.Run{In: first.Envelope, State: []byte(state), Now: 1}, decision)
	r.check(err)
	return changes
}

// park commits a decision's wait, and returns its timer and an answer to each request.
func (r *rig) park(decision flow.Decision) (timer waits.Message, answers []waits.Message) {
	changes, tx := r.decide(decision), r.begin()
	r.check(r.Finish(tx, waits.Claim{}, changes.Wait))
	r.check(tx.Commit(txn.Options{}))
	for _, m := range changes.Messages {
		if m.Timer != uuid.Nil {
			timer.Envelope = m.Envelope
			continue
		}
		echo, err := flow.Apply(flow.Run{In: m.Envelope, Now: 1}, flow.Reply{Data: m.Envelope.Data})
		r.check(err)
		answers = append(answers, waits.Message{Envelope: echo.Messages[0].Envelope})
	}
	return timer, answers
}

var (
	timeout = flow.Modifiers{Timeout: 1000}
	call    = flow.Call{Stage: "Next", Callee: "callee", Request: []byte("1"), Modifiers: timeout}
	gather  = flow.Gather{Stage: "Next", Callee: "callee", Requests: []json.RawMessage{[]byte("1"), []byte("2")}, Modifiers: timeout}
	await   = flow.Await{Stage: "Next", Key: "key"}
)

// claim checks whether a message wins, and leaves its transaction open.
func (r *rig) claim(m waits.Message, wins bool) (*txn.Tx, waits.Claim) {
	r.Helper()
	tx := r.begin()
	claim, err := r.Claim(r.Context(), tx, m)
	r.check(err)
	if claim.Won != wins || (claim.Input != nil) != wins || wins && string(claim.Input.State) != state {
		r.Fatalf("got the claim %+v, want a win: %t", claim, wins)
	}
	return tx, claim
}

// succeed takes a message through a stage that commits, and returns the stage's input.
func (r *rig) succeed(m waits.Message, wins bool) *flow.Envelope {
	r.Helper()
	tx, claim := r.claim(m, wins)
	r.check(r.Finish(tx, claim, nil))
	r.check(tx.Commit(txn.Options{}))
	return claim.Input
}

// fail takes a winner through a stage that rolls back.
func (r *rig) fail(m waits.Message) {
	r.Helper()
	tx, _ := r.claim(m, true)
	tx.Rollback()
}

func TestTheFirstOfAnswerAndTimerWins(t *testing.T) {
	r := newRig(t)
	timer, answers := r.park(call)
	if in := r.succeed(answers[0], true); string(in.Data) != "1" || in.Failure != nil {
		t.Errorf("the answer gave %+v", in)
	}
	r.succeed(timer, false)

	timer, answers = r.park(call)
	if in := r.succeed(timer, true); in.Failure == nil || in.Failure.Code != flow.CodeTimeout {
		t.Errorf("the timer gave %+v", in)
	}
	uncommitted, _ := r.claim(answers[0], false)
	uncommitted.Rollback()
	r.succeed(answers[0], false)
	if r.lateSuccesses != 1 {
		t.Errorf("%d late successes were reported, want the one that committed", r.lateSuccesses)
	}
}

func TestALateSuccessIsUndone(t *testing.T) {
	r, undoable := newRig(t), call
	undoable.Undo = "undo"
	timer, answers := r.park(undoable)
	r.succeed(timer, true)
	if tx, _ := r.claim(answers[0], false); len(tx.Sent()) != 1 || tx.Sent()[0].To.Name != "undo" {
		t.Errorf("it sent %+v", tx.Sent())
	}
}

func TestAGatherGoesOnWithItsLastAnswer(t *testing.T) {
	r := newRig(t)
	timer, answers := r.park(gather)
	r.succeed(answers[1], false)
	if got := r.succeed(answers[0], true).Results; len(got) != 2 || string(got[0].Data) != "1" || string(got[1].Data) != "2" {
		t.Errorf("the results are %+v", got)
	}
	r.succeed(timer, false)

	timer, answers = r.park(gather)
	r.succeed(answers[1], false)
	if got := r.succeed(timer, true).Results; got[0].Failure == nil || string(got[1].Data) != "2" {
		t.Errorf("after a timeout, the results are %+v", got)
	}
	if r.lateSuccesses != 0 {
		t.Errorf("%d answers that were collected passed for late", r.lateSuccesses)
	}
}

func TestAWinnerWhoseStageFailsKeepsItsWin(t *testing.T) {
	r := newRig(t)
	for _, timerFirst := range []bool{false, true} {
		rival, answers := r.park(call)
		winner := answers[0]
		if timerFirst {
			winner, rival = rival, winner
		}
		r.fail(winner)
		r.succeed(rival, false)
		r.succeed(winner, true)
		r.succeed(winner, false)
	}
}

func TestAWinInABatchIsKeptByItsRetry(t *testing.T) {
	for name, c := range map[string]struct {
		timeToLive      int64
		retry, timerWin bool
	}{
		"rolled back":                     {timerWin: true},
		"retried":                         {retry: true},
		"retried, but the retry may drop": {timeToLive: 5000, retry: true, timerWin: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.timeToLive = c.timeToLive
			timer, answers := r.park(call)
			r.fail(waits.Message{Envelope: answers[0].Envelope, InBatch: true})
			if c.retry {
				tx := r.begin()
				r.check(r.KeepWon(tx, answers[0], &txn.Message{}))
				r.check(tx.Commit(txn.Options{}))
			}
			r.succeed(timer, c.timerWin)
		})
	}
}

func TestADeadLetterTakesTheFlowOutOfItsWait(t *testing.T) {
	r := newRig(t)
	_, answers := r.park(call)
	r.fail(answers[0])
	tx, key, letter := r.begin(), driver.InboxKey{Stage: "stage", MessageID: answers[0].ID}, &driver.Message{}
	r.check(r.Unpark(tx, answers[0], key, letter))
	r.check(tx.Commit(txn.Options{AtLeastOnce: true}))

	whole, err := flow.Decode(letter.Body)
	r.check(err)
	r.succeed(answers[0], false)
	if claim, err := r.Claim(t.Context(), r.begin(), waits.Message{Envelope: whole}); err != nil || claim.Won || claim.Input != whole || string(whole.State) != state {
		t.Errorf("the letter %+v has the claim %+v, %v", whole, claim, err)
	}
	store, _ := r.Database.Store()
	if seen, err := store.Seen(t.Context(), key); !seen {
		t.Errorf("a repeat of the answer would pass for a late one: %v", err)
	}
}

func TestAKeyIsAwaitedByOneFlowAndTakenOnce(t *testing.T) {
	r := newRig(t)
	r.park(await)
	tx, second := r.begin(), r.decide(await).Wait
	if err, own := errors.AsType[*fault.Fault](r.Finish(tx, waits.Claim{}, second)); !own || !strings.Contains(err.Error(), "already waiting") {
		t.Errorf("a second flow got %v", err)
	}
	tx.Restart()
	r.check(tx.Use(func(ctx context.Context, q driver.Querier) error {
		if parked, err := r.Take(ctx, q, second.ID); err != nil || string(parked.State) != state {
			t.Errorf("the first Take gave %+v, %v", parked, err)
		}
		if _, err := r.Take(ctx, q, second.ID); !errors.Is(err, waits.ErrNotWaiting) {
			t.Errorf("the second Take gave %v", err)
		}
		return nil
	}))
}

func TestWithoutADatabaseAWaitIsRefused(t *testing.T) {
	r := newRig(t)
	_, answers := r.park(gather)
	r.Database = database.New(database.Config{})
	r.txns.Database = r.Database
	_, err := r.Claim(t.Context(), r.begin(), answers[0])
	if !errors.Is(err, database.ErrNone) || fault.From(err).Reason != flow.ReasonRefused {
		t.Errorf("got %v", err)
	}
}
