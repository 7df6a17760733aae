package relay

import (
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

func (r *rig) wantPunctualTimer(queue string) {
	r.Helper()
	const after = 300 * time.Millisecond
	_, before := r.broker.counts(queue)
	r.outbox.WakeAt(r.commit(1, to(queue), after)[0].Due)
	r.pass(after)
	r.wantConfirmed(queue, before+1)
}

func TestAFullQueueIsOnlyProbedAndThenCatchesUp(t *testing.T) {
	withOutbox(t, func(r *rig) {
		const backlog, seconds = 1500, 20
		r.broker.set("full", behaviour{err: driver.ErrStuck})
		r.commit(backlog, to("full"), 0)
		r.pass(sweepInterval)
		before, _ := r.broker.counts("full")
		r.pass(seconds * time.Second)
		if tried, _ := r.broker.counts("full"); tried == before || tried > before+seconds*probeRows {
			r.Errorf("it was tried %d times in %d seconds", tried-before, seconds)
		}
		r.wantStuck("full")
		r.wantPunctualTimer("other")

		r.broker.set("full", behaviour{})
		r.pass(2 * longestLease)
		r.wantConfirmed("full", backlog)
		r.wantRows(0)
		r.wantStuck("")
		r.wantPunctualTimer("full")
	})
}

func TestOldRowsAreSweptWhileAnotherDestinationIsQuarantined(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.broker.set("full", behaviour{err: driver.ErrStuck})
		r.dispatch(1, "full")
		r.commit(3, to("q"), -time.Hour)
		r.pass(sweepInterval)
		r.wantConfirmed("q", 3)
	})
}

func TestATooLargeMessageHoldsUpNoSmallOneForItsQueue(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.broker.set("q", behaviour{maxSize: 500})
		large := to("q")
		large.Body = make([]byte, 1000)
		r.commit(1, large, 0)
		r.pass(10 * time.Second)
		r.wantPunctualTimer("q")
		r.wantStuck("q")

		r.broker.set("q", behaviour{})
		r.pass(2 * longestLease)
		r.wantConfirmed("q", 2)
		r.wantStuck("")
	})
}

func TestEveryEventForAFailingTopicIsTriedPromptly(t *testing.T) {
	withOutbox(t, func(r *rig) {
		const events = 10 * probeRows
		event := to("topic")
		event.To.Kind = driver.Topic
		r.broker.set("topic", behaviour{err: driver.ErrStuck})
		r.outbox.Dispatch(r.commit(1, event, Grace), func() {})
		r.pass(0)
		r.commit(events, event, 0)
		r.pass(sweepInterval)
		if tried, _ := r.broker.counts("topic"); tried != 1+events {
			r.Errorf("%d events were tried, want %d", tried, 1+events)
		}
	})
}

func TestASlowConfirmHoldsUpNoOtherTimerAndIsForgotten(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.broker.set("q", behaviour{takes: 1500 * time.Millisecond}) // as for a new queue
		r.outbox.WakeAt(r.commit(1, to("q"), 0)[0].Due)
		r.pass(0)
		r.broker.set("q", behaviour{})
		r.wantPunctualTimer("other")

		for range 40 { // steady timers must not pass for a backlog
			r.outbox.WakeAt(r.commit(1, to("q"), 300*time.Millisecond)[0].Due)
			r.pass(310 * time.Millisecond)
		}
		for range 20 {
			r.wantPunctualTimer("q")
		}
	})
}

func TestASlowDestinationIsSentOneBatchAtATime(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.broker.set("slow", behaviour{takes: 10 * time.Second})
		r.outbox.WakeAt(r.commit(1, to("slow"), 0)[0].Due)
		r.pass(9 * time.Second) // its lease runs out meanwhile
		if tried, _ := r.broker.counts("slow"); tried != 1 {
			r.Errorf("it was sent %d times before the first had a result", tried)
		}
	})
}
