package keys

import (
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// A request that has overtaken its predecessor is early. It is parked under the predecessor's id,
// and admitted right after that one. [driver.Latest] has that id under the request's own, and the
// stage's with this ending.
const earlyMark = "~early"

// firstRecheck is when an early request looks again. It then waits as long again each time.
const firstRecheck = 10 * time.Second

// parkIfEarly parks a request whose predecessor has yet to be admitted, with a timer to look again.
func (k *key) parkIfEarly(request *flow.Envelope, again bool) (early bool, err error) {
	turn := request.Turn
	if turn == nil || turn.After == uuid.Nil {
		return false, nil
	}
	// Beyond the inbox's memory, a predecessor that has come cannot be told from one that is lost.
	now, forgotten := k.now().UnixMilli(), turn.AfterAt+relay.Retention.Milliseconds()
	if missing, err := k.isMissing(turn.After, again, now >= forgotten); !missing || err != nil {
		return false, err
	}
	if err := k.needLatest(); err != nil {
		return false, err
	}
	// After a rollback to a savepoint, two requests can have one predecessor.
	if other, err := k.store.ReadWait(k.ctx, k.q, k.earlyID(turn.After)); other != nil || err != nil {
		return false, err
	}
	if _, err := k.store.SwapLatest(k.ctx, k.q, k.inboxKey(earlyMark, request.ID), driver.DatedID{ID: turn.After, At: k.now()}); err != nil {
		return false, err
	}
	parked := *request
	parked.Flow.ExpiresAt = 0
	due := now + max(firstRecheck.Milliseconds(), now-request.SentAt)
	if now < forgotten {
		due = min(due, forgotten)
	}
	wait := &flow.Wait{
		ID: k.earlyID(turn.After), Timer: flow.WakeID(&parked, int(due)), Parked: &parked,
		Activity: flow.Early, AwaitKey: turn.After.String(), Due: max(due, forgotten),
	}
	timer := flow.Wake(wait.ID, wait.Timer, &parked)
	timer.Due, timer.Timer, timer.Envelope.Turn = due, wait.Timer, &flow.Turn{Key: request.Key}
	k.sent = append(k.sent, timer)
	k.row.Early++
	return true, k.waits.Insert(k.ctx, k.q, wait)
}

// isMissing reports whether a request is still to be admitted. If thorough, it does not miss one
// that was handled by a replica that did not know of the key yet. One that is forgotten is
// missing only if it is parked as early itself, and so is sure to be admitted.
func (k *key) isMissing(id uuid.UUID, thorough, forgotten bool) (bool, error) {
	if admitted, err := k.isMarked(admittedMark, id); admitted || err != nil || !thorough && !forgotten {
		return !admitted, err
	}
	if predecessor, err := k.awaitedBy(id); predecessor != uuid.Nil || err != nil || forgotten {
		return predecessor != uuid.Nil, err
	}
	handled, err := k.isMarked("", id)
	return !handled, err
}

// awaitedBy returns the predecessor that a request is parked for, or zero if it is not. A replica
// without keys runs an early request on its timer, and leaves only the record.
func (k *key) awaitedBy(id uuid.UUID) (uuid.UUID, error) {
	predecessor, err := k.store.ReadLatest(k.ctx, k.q, k.inboxKey(earlyMark, id))
	if predecessor == uuid.Nil || err != nil {
		return uuid.Nil, err
	}
	if info, err := k.store.ReadWait(k.ctx, k.q, k.earlyID(predecessor)); info == nil {
		return uuid.Nil, err
	}
	return predecessor, nil
}

// recheck acts on the timer of an early request. It calls stillEarly if that has to wait on.
func (k *key) recheck(timer *flow.Envelope, stillEarly func(*flow.Envelope)) error {
	if k.row.Early == 0 {
		return nil
	}
	row, request, err := k.lockWait(timer.Return.Wait)
	if row == nil || row.Timer != timer.Return.Timer {
		return err
	}
	row.Timer = uuid.Nil // Its own row is the sweeper's to delete.
	if err := k.unparkEarly(row); err != nil {
		return err
	}
	if early, err := k.parkIfEarly(request, true); err != nil {
		return err
	} else if early {
		stillEarly(request)
		return nil
	}
	if err := k.freeIfFlowIsGone(); err != nil {
		return err
	}
	if err := k.admitParked(request); err != nil {
		return err
	}
	return k.admitFollowers(request.ID)
}

// admitFollowers admits the early requests that have waited for one, and then gives a free key
// to the first in line.
func (k *key) admitFollowers(of uuid.UUID) error {
	for k.row.Early > 0 {
		row, follower, err := k.lockWait(k.earlyID(of))
		if err != nil {
			return err
		} else if row == nil {
			break
		}
		if err := k.unparkEarly(row); err != nil {
			return err
		}
		if err := k.admitParked(follower); err != nil {
			return err
		}
		of = follower.ID
	}
	return k.advance()
}

func (k *key) admitParked(request *flow.Envelope) error {
	if isNew, err := k.markAdmitted(request.ID); !isNew {
		return err
	}
	return k.enqueue(request)
}

func (k *key) unparkEarly(row *driver.Wait) error {
	k.row.Early--
	return k.store.DeleteWait(k.ctx, k.q, row)
}

func (k *key) earlyID(predecessor uuid.UUID) uuid.UUID { return derive(k.row.ID, predecessor.String()) }
