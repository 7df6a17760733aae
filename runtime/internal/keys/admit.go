package keys

import (
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// A request is admitted when it gets its place among those of its key. One that has overtaken
// its predecessor is early: it is parked under the predecessor's id, and admitted right after
// that one. The inbox remembers both, under the stage's id with these endings.
const (
	admittedMark = "~admitted"
	earlyMark    = "~early"
)

// firstRecheck is when an early request looks again. It then waits as long again each time.
const firstRecheck = 10 * time.Second

// An admission is what becomes of a request.
type admission int

const (
	parked admission = iota
	live
	// liveAlready is a request whose first stage has run before, and not committed.
	liveAlready
	busy
)

// admit decides on a request. own is the wait that it has while its first stage runs. The
// error for a repeat is driver.ErrDuplicate.
func (k *key) admit(request *flow.Envelope, own uuid.UUID, unique bool) (admission, error) {
	if request.Turn != nil && request.Turn.After == request.ID {
		return parked, driver.ErrDuplicate
	}
	if k.row.Wait == own {
		return liveAlready, k.needLatest()
	}
	if early, err := k.parkIfEarly(request, false); early || err != nil {
		return parked, err
	}
	if isNew, err := k.mark(admittedMark, request.ID); err != nil {
		return parked, err
	} else if !isNew {
		return parked, driver.ErrDuplicate
	}
	if err := k.freeIfFlowIsGone(); err != nil {
		return parked, err
	}

	verdict, err := parked, error(nil)
	switch free := k.row.Wait == uuid.Nil; {
	case !free && unique:
		verdict = busy
	// A request that is lost must not take the key with it. And a snapshot may lack the work of
	// the flow before. Both are woken by a message, as if they had waited.
	case free && !request.MayBeLost() && k.seesLatest:
		verdict, err = live, k.take(request, own)
	default:
		err = k.enqueue(request)
	}
	if err != nil {
		return verdict, err
	}
	return verdict, k.admitFollowers(request.ID)
}

// take makes a request the live flow.
func (k *key) take(request *flow.Envelope, own uuid.UUID) error {
	// The stage's commit would find this too, but could not give the key back.
	if handled, err := k.isMarked("", request.ID); err != nil {
		return err
	} else if handled {
		return driver.ErrDuplicate
	}
	k.row.Wait = own
	return k.waits.Insert(k.ctx, k.q, firstWait(request, own))
}

// firstWait lacks the request's input, which stays in the message.
func firstWait(request *flow.Envelope, id uuid.UUID) *flow.Wait {
	parked := *request
	parked.Payload = flow.Payload{}
	return &flow.Wait{ID: id, Parked: &parked, Activity: flow.Ready}
}

// freeIfFlowIsGone is for a flow that a replica without keys has continued, and so left its key behind.
func (k *key) freeIfFlowIsGone() error {
	if k.row.Wait == uuid.Nil || !k.seesLatest {
		return nil
	}
	if info, err := k.store.ReadWait(k.ctx, k.q, k.row.Wait); info != nil || err != nil {
		return err
	}
	return k.move(k.row.Wait, nil)
}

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
	if _, err := k.mark(earlyMark, request.ID); err != nil {
		return false, err
	}
	parked := *request
	parked.Flow.ExpiresAt = 0
	due := now + max(firstRecheck.Milliseconds(), now-request.SentAt)
	if now < forgotten {
		due = min(due, forgotten)
	}
	wait := &flow.Wait{ID: k.earlyID(turn.After), Timer: flow.WakeID(&parked, int(due)), Parked: &parked, Activity: flow.Queued, Due: due}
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
	if early, err := k.isMarked(earlyMark, id); early || err != nil || forgotten {
		return early, err
	}
	handled, err := k.isMarked("", id)
	return !handled, err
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
	if isNew, err := k.mark(admittedMark, request.ID); !isNew {
		return err
	}
	return k.enqueue(request)
}

func (k *key) unparkEarly(row *driver.Wait) error {
	k.row.Early--
	return k.store.DeleteWait(k.ctx, k.q, row)
}

func (k *key) earlyID(predecessor uuid.UUID) uuid.UUID { return derive(k.row.ID, predecessor.String()) }

func (k *key) inboxKey(mark string, id uuid.UUID) driver.InboxKey {
	return driver.InboxKey{Stage: k.waits.Prefix + k.endpoint + mark, MessageID: id}
}

func (k *key) mark(mark string, id uuid.UUID) (isNew bool, err error) {
	return k.store.Remember(k.ctx, k.q, k.inboxKey(mark, id), k.now())
}

func (k *key) isMarked(mark string, id uuid.UUID) (bool, error) {
	return k.store.SeenIn(k.ctx, k.q, k.inboxKey(mark, id))
}
