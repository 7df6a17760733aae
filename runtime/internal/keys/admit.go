package keys

import (
	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// A request is admitted when it gets its place among those of its key. The inbox remembers that,
// under the stage's id with this ending.
const admittedMark = "~admitted"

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
	if isNew, err := k.markAdmitted(request.ID); err != nil {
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

func (k *key) inboxKey(mark string, id uuid.UUID) driver.InboxKey {
	return driver.InboxKey{Stage: k.waits.Prefix + k.endpoint + mark, MessageID: id}
}

func (k *key) markAdmitted(id uuid.UUID) (isNew bool, err error) {
	return k.store.Remember(k.ctx, k.q, k.inboxKey(admittedMark, id), k.now())
}

func (k *key) isMarked(mark string, id uuid.UUID) (bool, error) {
	return k.store.SeenIn(k.ctx, k.q, k.inboxKey(mark, id))
}
