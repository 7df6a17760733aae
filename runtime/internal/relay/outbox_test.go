package relay

import (
	"errors"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

func (r *rig) dispatch(n int, queue string) time.Duration {
	rows := r.commit(n, to(queue), Grace)
	return timed(func(done func()) { r.outbox.Dispatch(rows, done) })
}

func TestDispatchedRowsAreSentOnceAndDeleted(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.broker.set("q", behaviour{takes: 10 * time.Millisecond})
		if none, three := r.dispatch(0, "q"), r.dispatch(3, "q"); none != 0 || three != 10*time.Millisecond {
			r.Errorf("no rows took %v, and three took %v", none, three)
		}
		r.pass(deleteInterval)
		r.wantRows(0)
		r.pass(time.Minute)
		r.wantConfirmed("q", 3)
	})
}

func TestDispatchDoesNotKeepWaitingForASilentDestination(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.broker.set("q", behaviour{takes: 3 * time.Second})
		first := r.dispatch(1, "q")
		r.pass(time.Millisecond)
		if second := r.dispatch(1, "q"); first != confirmTimeout || second != 0 {
			r.Errorf("the first took %v, and the second %v", first, second)
		}
		r.wantRows(2)
		r.outbox.Stop(r.Context())
		r.wantRows(0)
	})
}

func TestARowWhosePublishFailedIsSweptAfterItsGrace(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.broker.set("q", behaviour{err: errAway})
		r.dispatch(1, "q")
		r.broker.set("q", behaviour{})
		r.pass(Grace - time.Millisecond)
		r.wantConfirmed("q", 0)
		r.wantRows(1)
		r.pass(time.Millisecond)
		r.wantConfirmed("q", 1)
	})
}

func TestTimersArePunctual(t *testing.T) {
	withOutbox(t, func(r *rig) {
		for _, after := range []time.Duration{700 * time.Millisecond, 300 * time.Millisecond, time.Hour} {
			r.outbox.WakeAt(r.commit(1, to("q"), after)[0].Due)
		}
		for sent, gap := range []time.Duration{300 * time.Millisecond, 400 * time.Millisecond} {
			r.pass(gap - time.Millisecond)
			r.wantConfirmed("q", sent)
			r.pass(time.Millisecond)
			r.wantConfirmed("q", sent+1)
		}
	})
}

func TestSweepSoonFindsARowThatIsCommittedJustAfter(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.outbox.SweepSoon()
		r.pass(20 * time.Millisecond)
		r.commit(1, to("q"), 0)
		r.pass(20 * time.Millisecond)
		r.wantConfirmed("q", 1)
	})
}

func TestADatabaseOutageIsReportedAndLosesNoRow(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.store.away.Store(true)
		r.commit(1, to("swept"), 0)
		r.dispatch(1, "dispatched")
		if r.pass(time.Minute); !errors.Is(r.outbox.Database.Err(), errAway) {
			r.Errorf("the database's health is %v", r.outbox.Database.Err())
		}
		r.store.away.Store(false)
		r.pass(2 * sweepInterval)
		r.check(r.outbox.Database.Err())
		r.wantConfirmed("swept", 1)
		r.wantConfirmed("dispatched", 2) // its row could not be deleted
		r.wantRows(0)
	})
}

func TestDeliverMovesOnlyMessagesForAStuckDestinationToTheOutbox(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.broker.set("full", behaviour{err: driver.ErrStuck})
		r.broker.set("away", behaviour{err: errAway})
		r.outbox.Deliver([]driver.Message{to("away")}, func() {})
		delayed := to("full")
		delayed.Delay = time.Minute
		for _, m := range []driver.Message{to("full"), delayed} {
			timed(func(done func()) { r.outbox.Deliver([]driver.Message{m}, done) })
		}
		if tried, _ := r.broker.counts("full"); tried != 1 {
			r.Errorf("the stuck destination was tried %d times", tried)
		}
		r.wantRows(2)
		r.broker.set("full", behaviour{})
		r.broker.set("away", behaviour{})
		r.pass(time.Minute - time.Second)
		r.wantConfirmed("away", 1)
		r.wantConfirmed("full", 1)
		r.pass(time.Second)
		r.wantConfirmed("full", 2)
	})
}

func TestFlushSendsWhatIsDueOrSaysWhyNot(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.commit(2, to("q"), 0)
		r.commit(1, to("q"), time.Hour)
		r.check(r.outbox.Flush(r.Context()))
		r.wantConfirmed("q", 2)
		r.wantRows(1)

		r.broker.set("q", behaviour{err: driver.ErrRefused})
		r.commit(1, to("q"), 0)
		refused := r.outbox.Flush(r.Context())
		r.store.away.Store(true)
		if away := r.outbox.Flush(r.Context()); !errors.Is(refused, driver.ErrRefused) || !errors.Is(away, errAway) {
			r.Errorf("a refusal gave %v, and an outage %v", refused, away)
		}
	})
}

func TestOverdueCountsTheTimeThatClaimsHavePostponedARow(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.commit(1, to("timer"), time.Hour)
		if rows, oldest, err := r.outbox.Overdue(r.Context()); rows != 0 || oldest != 0 || err != nil {
			r.Errorf("with only a timer, %d rows are %v late (%v)", rows, oldest, err)
		}
		r.broker.set("q", behaviour{err: errAway})
		r.commit(2, to("q"), 0)
		r.pass(time.Minute)
		if rows, oldest, err := r.outbox.Overdue(r.Context()); rows != 2 || oldest < 40*time.Second || oldest > time.Minute || err != nil {
			r.Errorf("after a minute, %d rows are %v late (%v)", rows, oldest, err)
		}
	})
}
