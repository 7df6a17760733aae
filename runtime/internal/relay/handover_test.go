package relay

import (
	"testing"
	"time"
)

func TestRowIsHandedOverIfItsStageHasRoom(t *testing.T) {
	withOutbox(t, func(r *rig) {
		timed(func(done func()) { r.outbox.Dispatch(r.commit(3, to("local"), Grace), done) })
		r.pass(time.Second)
		r.wantConfirmed("local", 2)
		r.wantRows(1)
		(<-r.stage).Ack()
		r.pass(time.Second)
		r.wantConfirmed("local", 2)
		r.wantRows(0)
		if len(r.outbox.local.due) > 0 {
			r.Error("the row is still remembered")
		}
	})
}

func TestRowThatIsGivenBackIsPublished(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.outbox.Dispatch(r.commit(1, to("local"), Grace), func() {})
		(<-r.stage).GiveBack()
		r.pass(time.Second)
		r.wantConfirmed("local", 1)
		r.wantRows(0)
	})
}

func TestSweeperNeverHandsOver(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.commit(1, to("local"), 0)
		r.pass(2 * sweepInterval)
		r.wantConfirmed("local", 1)
	})
}

func TestRowOfASlowRunNeverFallsDue(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.outbox.Dispatch(r.commit(1, to("local"), Grace), func() {})
		for range 100 {
			r.pass(Grace / 7)
			if due, err := r.store.NextDue(r.Context(), "p."); err != nil || time.Until(due) < renewInterval {
				r.Fatalf("the row is due in %v: %v", time.Until(due), err)
			}
		}
		r.wantConfirmed("local", 0)
	})
}

func TestOwnSweeperLeavesARowThatAStageHas(t *testing.T) {
	withOutbox(t, func(r *rig) {
		r.store.busy.Store(true)
		r.outbox.Dispatch(r.commit(1, to("local"), Grace), func() {})
		r.pass(3 * Grace)
		r.wantConfirmed("local", 0)
	})
}
