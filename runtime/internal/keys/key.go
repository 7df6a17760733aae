package keys

import (
	"context"
	"crypto/sha256"
	"errors"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/waits"
)

// A key is the row of one key, in one transaction.
type key struct {
	ctx      context.Context
	q        driver.Querier
	store    driver.Store
	waits    *waits.Table
	endpoint string
	// seesLatest says that a query sees all that has been committed, and not a snapshot.
	seesLatest bool

	row driver.Key
	// sent are the messages that follow from the changes.
	sent []flow.Outgoing
}

// needLatest fails a batch, whose messages then run one at a time.
func (k *key) needLatest() error {
	if k.seesLatest {
		return nil
	}
	return errors.New("the request cannot be admitted from a snapshot")
}

// derive returns an id that is the same on every replica. Its version tells it from the id
// of an await.
func derive(from uuid.UUID, text string) uuid.UUID {
	return uuid.NewHash(sha256.New(), from, []byte(text), 8)
}

func (k *key) rowID(name string) uuid.UUID {
	return derive(uuid.Nil, k.waits.Prefix+k.endpoint+" "+name)
}

// update locks the row, calls change, and saves the row. expected is the wait that a free key
// is likely to get. A new row starts with that, which usually spares it the saving.
func (k *key) update(name string, expected uuid.UUID, change func(*key) error) error {
	initial := driver.Key{ID: k.rowID(name), Wait: expected, Queue: uuid.New()}
	stored, err := k.store.LockKey(k.ctx, k.q, initial)
	if err != nil {
		return err
	}
	if k.row = stored; stored == initial {
		k.row.Wait = uuid.Nil
	}
	if err := change(k); err != nil || k.row == stored && !stored.IsIdle() {
		return err
	}
	return k.store.SaveKey(k.ctx, k.q, k.row)
}

// move follows the live flow from the wait that it has ended to the next. If that is nil, the
// flow is over.
func (k *key) move(ended uuid.UUID, next *flow.Wait) error {
	switch {
	case k.row.Wait != ended: // It is not this key's flow.
	case next != nil:
		k.row.Wait = next.ID
	default:
		k.row.Wait = uuid.Nil
	}
	return k.advance()
}

func (k *key) placeID(place int64) uuid.UUID {
	return derive(k.row.Queue, strconv.FormatInt(place, 10))
}

// enqueue parks a request behind all that wait.
func (k *key) enqueue(request *flow.Envelope) error {
	parked := *request
	parked.Turn, parked.Flow.ExpiresAt = nil, 0
	wait := &flow.Wait{ID: k.placeID(k.row.Tail), Timer: flow.WakeID(&parked, 0), Parked: &parked, Activity: flow.Queued}
	k.row.Tail++
	return k.waits.Insert(k.ctx, k.q, wait)
}

// advance gives a free key to the request that has waited longest.
func (k *key) advance() error {
	for ; k.row.Wait == uuid.Nil && k.row.Head < k.row.Tail; k.row.Head++ {
		row, request, err := k.lockWait(k.placeID(k.row.Head))
		if err != nil {
			return err
		} else if row == nil {
			continue
		}
		wake := flow.Wake(row.ID, row.Timer, request)
		wake.Unrelated = true
		k.row.Wait, k.sent = row.ID, append(k.sent, wake)
		if err := k.store.MarkWait(k.ctx, k.q, row.ID, driver.WaitInfo{Activity: string(flow.Ready), Since: k.now()}); err != nil {
			return err
		}
	}
	return nil
}

// lockWait returns a wait and the message in it, or nils if there is none.
func (k *key) lockWait(id uuid.UUID) (*driver.Wait, *flow.Envelope, error) {
	row, err := k.store.LockWait(k.ctx, k.q, id)
	if row == nil {
		return nil, nil, err
	}
	parked, err := flow.Decode(row.Body)
	if err != nil {
		return nil, nil, fault.Errorf(flow.ReasonUndecodable, "the parked flow: %w", err)
	}
	return row, parked, nil
}

func (k *key) now() time.Time { return k.waits.Clock.Now() }
