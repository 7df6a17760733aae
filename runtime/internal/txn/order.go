package txn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// ErrHalfDone is wrapped by the error of a send that had written in its transaction already.
// That transaction must not commit.
var ErrHalfDone = errors.New("a send, a Cancel or a Resume failed half way")

// HalfDone wraps an error, unless it is nil, in ErrHalfDone.
func HalfDone(err error) error {
	if err == nil || errors.Is(err, ErrHalfDone) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrHalfDone, err)
}

// IsOrdered reports whether a request keeps its place among those that the node's service
// sends with its key. It then needs a transaction.
func (m *Manager) IsOrdered(turn *flow.Turn) bool {
	if turn == nil || !turn.Ordered {
		return false
	}
	_, err := m.Database.Store()
	return err == nil
}

func (m *Manager) encodeInOrder(ctx context.Context, tx driver.Querier, out *Message) (err error) {
	if err = m.order(ctx, tx, out.Outgoing.Envelope); err == nil {
		err = m.encodeBody(ctx, out)
	}
	return HalfDone(err) // The next request would wait for this one.
}

// order has a request name the one that was sent before it. The receiver holds it back until
// that one has come. Transactions that send with one key take turns from here on.
func (m *Manager) order(ctx context.Context, tx driver.Querier, e *flow.Envelope) error {
	store, err := m.Database.Store()
	if err != nil {
		return err
	}
	stage, turn, now := m.Prefix+e.To, *e.Turn, time.UnixMilli(e.SentAt)
	e.Turn = &turn
	if turn.MayRepeat { // The receiver drops a repeat, so no later request may wait for one.
		if isNew, err := store.Remember(ctx, tx, driver.InboxKey{Stage: stage + "~sent", MessageID: e.ID}, now); !isNew {
			turn.After = e.ID
			return err
		}
	}
	record := driver.InboxKey{Stage: stage, MessageID: uuid.NewSHA1(uuid.Nil, []byte(turn.Key))}
	earlier, err := store.SwapLatest(ctx, tx, record, driver.DatedID{ID: e.ID, At: now})
	if earlier.ID != uuid.Nil {
		turn.After, turn.AfterAt = earlier.ID, earlier.At.UnixMilli()
	}
	return err
}
