package calls_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/attach"
	"github.com/matsgen/matsgen/runtime/internal/calls"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/memory"
)

// A rig is a Table on the memory broker, in fake time.
type rig struct {
	*testing.T
	*calls.Table
	conn          driver.Conn
	life          *lifecycle.Life
	lateSuccesses int
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		logger := slog.New(slog.DiscardHandler)
		conn, err := memory.New().Connect(t.Context(), driver.Client{Logger: logger})
		r := &rig{T: t, conn: conn, life: lifecycle.New()}
		r.check(err)
		defer conn.Close(t.Context())
		r.Table = calls.Start(calls.Config{
			App: "test", Conn: conn, Blobs: &attach.Keeper{}, Life: r.life, Logger: logger, LateSuccess: func(*flow.Envelope) { r.lateSuccesses++ },
		})
		defer r.life.Senders.Wait()
		defer r.life.Advance(lifecycle.Stopped)
		test(r)
	})
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// begin returns a call, and a function that has it answered.
func (r *rig) begin() (*calls.Call, func(*flow.Failure)) {
	r.Helper()
	id := uuid.New()
	call, err := r.Begin(r.Context(), id)
	r.check(err)
	return call, func(failure *flow.Failure) {
		body, err := flow.Encode(&flow.Envelope{Version: flow.Version, ID: uuid.New(), Flow: flow.Identity{ID: id}, To: call.Queue, Payload: flow.Payload{Failure: failure}})
		r.check(err)
		r.conn.Publish(r.Context(), driver.Message{To: driver.Queue{Name: call.Queue, Kind: driver.Private}, Body: body}, r.check)
		synctest.Wait()
	}
}

func (r *rig) wantLateSuccesses(want int, after string) {
	r.Helper()
	if r.lateSuccesses != want {
		r.Fatalf("after %s, there are %d late successes, want %d", after, r.lateSuccesses, want)
	}
}

func TestEachCallGetsItsOwnReply(t *testing.T) {
	withRig(t, func(r *rig) {
		first, answerFirst := r.begin()
		second, answerSecond := r.begin()
		answerSecond(&flow.Failure{Code: "second"})
		answerFirst(&flow.Failure{Code: "first"})
		for want, call := range map[string]*calls.Call{"first": first, "second": second} {
			if reply, err := call.Wait(r.Context()); err != nil || reply.Failure.Code != want {
				r.Errorf("the %s call got %+v, %v", want, reply, err)
			}
		}
	})
}

func TestALateSuccessIsToldFromARepeat(t *testing.T) {
	withRig(t, func(r *rig) {
		call, answer := r.begin()
		answer(nil)
		_, err := call.Wait(r.Context())
		r.check(err)
		call.End()
		answer(nil)
		r.wantLateSuccesses(0, "the repeat of a reply")

		call, answer = r.begin()
		call.End()
		answer(&flow.Failure{Code: "no"})
		r.wantLateSuccesses(0, "a late failure")

		call, answer = r.begin()
		call.End()
		answer(nil)
		answer(nil)
		r.wantLateSuccesses(1, "a late success and its repeat")

		call, answer = r.begin()
		answer(nil)
		call.End()
		r.wantLateSuccesses(2, "a success that came just as its call gave up")
	})
}

func TestAFullTableRefusesCallsUntilOneEnds(t *testing.T) {
	withRig(t, func(r *rig) {
		var last *calls.Call
		for range 50_000 {
			last, _ = r.begin()
		}
		if _, err := r.Begin(r.Context(), uuid.New()); !errors.Is(err, calls.ErrTooMany) {
			r.Fatalf("got %v", err)
		}
		last.End()
		r.begin()
	})
}

func TestAStopEndsTheNodesOwnCallsFirst(t *testing.T) {
	withRig(t, func(r *rig) {
		wantEnd := func(parent context.Context, want error) {
			r.Helper()
			ctx, cancel := context.WithTimeout(parent, time.Second)
			defer cancel()
			call, _ := r.begin()
			defer call.End()
			if _, err := call.Wait(ctx); !errors.Is(err, want) {
				r.Errorf("got %v, want %v", err, want)
			}
		}
		r.life.Advance(lifecycle.Draining)
		wantEnd(r.life.Until(lifecycle.Disconnecting), lifecycle.ErrNotRunning)
		wantEnd(r.Context(), context.DeadlineExceeded)
		time.AfterFunc(time.Millisecond, func() { r.life.Advance(lifecycle.Closing) })
		wantEnd(r.Context(), lifecycle.ErrNotRunning)
	})
}

func TestTheFirstCallOfAClosedNodeFails(t *testing.T) {
	withRig(t, func(r *rig) {
		r.life.Advance(lifecycle.Closing)
		synctest.Wait()
		if _, err := r.Begin(r.Context(), uuid.New()); !errors.Is(err, lifecycle.ErrNotRunning) {
			r.Errorf("got %v", err)
		}
	})
}
