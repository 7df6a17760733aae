package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/database"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/keys"
	"github.com/matsgen/matsgen/runtime/internal/listing"
	"github.com/matsgen/matsgen/runtime/internal/tenancy"
	"github.com/matsgen/matsgen/runtime/internal/txn"
	"github.com/matsgen/matsgen/runtime/internal/waits"
)

// errUndoing is only for operators, who cancel to free a key and must hear that it stays taken.
var errUndoing = fmt.Errorf("%w: the flow has failed or been cancelled already, and keeps its key until its undos have answered; "+
	"if they do not, look for a stopped service, or for a dead letter with the flow's trace id", control.ErrInvalid)

// flowCommands carries out operators' commands about a node's flows, as a [control.Flows].
type flowCommands struct {
	listing.Reader
	node *Node
	*connection
	databaseID string
}

// newFlowCommands reads the database's id now, so that the node can tell it during an outage.
func (n *Node) newFlowCommands(ctx context.Context, c *connection) (*flowCommands, error) {
	f := &flowCommands{node: n, connection: c}
	f.Reader = listing.Reader{Database: n.db, Keys: c.keys, Prefix: n.config.Prefix, Clock: n.config.Clock}
	store, noStore := n.db.Store()
	if noStore != nil {
		return f, nil //nolint:nilerr // Its inventory then names no database.
	}
	return f, database.Retry(ctx, n.dbTracker, func(ctx context.Context) (err error) {
		f.databaseID, err = tenancy.DatabaseID(ctx, store, n.config.Prefix)
		return err
	})
}

func (f *flowCommands) Inventory() *control.Inventory {
	n := f.node
	inventory := &control.Inventory{Database: f.databaseID, Troubled: n.Health() != nil}
	for _, h := range n.hosted.all() {
		inventory.Stages = append(inventory.Stages, h.id)
		if h.keyRule != nil {
			inventory.Keyed = append(inventory.Keyed, h.id)
		}
		if h.handler.CheckResume != nil {
			inventory.Awaits = append(inventory.Awaits, h.id)
		}
		if s := h.handler.schedule; s != nil {
			inventory.Schedules = append(inventory.Schedules, control.Schedule{
				ID: h.id, Expression: s.expression, Zone: s.times.Zone().String(), Next: s.times.Next(n.config.Clock.Now()), Paused: h.pool.Status().Paused,
			})
		}
	}
	return inventory
}

func (f *flowCommands) Cancel(ctx context.Context, endpoint string, change control.Change, by string) error {
	s, err := NewSend[struct{}, SendOption](f.node, ByCancel, endpoint, struct{}{}, nil)
	if err != nil {
		return err
	}
	return f.change(ctx, s, func(ctx context.Context, tx driver.Querier) error {
		key := change.Key
		if change.Place.ID != uuid.Nil {
			parked, activity, err := f.LockListed(ctx, tx, change.Place)
			if err != nil {
				return err
			}
			if key = parked.Key; !(control.Entry{Key: key, Activity: activity}).IsLive() || flow.EndpointOf(parked.To) != endpoint {
				return fmt.Errorf("%w: the entry is no live flow of a key of %s", control.ErrInvalid, endpoint)
			}
		}
		return f.node.cancelFlow(ctx, s, key, by, errUndoing)
	})
}

func (f *flowCommands) Resume(ctx context.Context, stage string, change control.Change) error {
	n := f.node
	found := n.hosted.find(stage)
	if len(found) != 1 || found[0].handler.CheckResume == nil {
		return fmt.Errorf("%w: %s is no stage that awaits", control.ErrInvalid, stage)
	}
	if err := found[0].handler.CheckResume(change.Input); err != nil {
		return fmt.Errorf("%w: the input is no %v: %w", control.ErrInvalid, found[0].handler.Input, err)
	}
	s, err := NewSend[json.RawMessage, SendOption](n, ByResume, stage, change.Input, nil)
	if err != nil {
		return fmt.Errorf("%w: %w", control.ErrInvalid, err)
	}
	return f.change(ctx, s, func(ctx context.Context, tx driver.Querier) error {
		id := change.Place.ID
		if id == uuid.Nil {
			return n.Resume(ctx, s, change.Key)
		}
		// An entry goes by its id, since a list has only the start of a long key.
		if parked, activity, err := f.LockListed(ctx, tx, change.Place); err != nil {
			return err
		} else if parked.To != stage || !flow.IsAwait(id, parked) || activity != flow.Awaiting && activity != "" {
			return fmt.Errorf("%w: the entry does not await at %s", control.ErrInvalid, stage)
		}
		return n.resumeWait(ctx, s, id, "")
	})
}

// change runs work in a transaction of its own, and again after a deadlock.
func (f *flowCommands) change(ctx context.Context, s *Send, work func(context.Context, driver.Querier) error) error {
	if _, err := f.node.db.Store(); err != nil {
		return fmt.Errorf("%w: a %s %w", control.ErrInvalid, s.Kind, err)
	}
	err := f.node.observeInitiation(ctx, Initiation{s.Kind, s.To}, func(ctx context.Context, done *Completion) error {
		return retryConflicts(ctx, func() error { return f.node.transact(ctx, done, (*txn.Tx).ReadCommitted, work) })
	})
	if errors.Is(err, keys.ErrNotLive) || errors.Is(err, waits.ErrNotWaiting) {
		return fmt.Errorf("%w: %w", control.ErrNotFound, err)
	}
	return err
}

// Unblock is no initiation, since it sends only the wake-up of a request that waits.
func (f *flowCommands) Unblock(ctx context.Context, endpoint string, change control.Change) error {
	if _, err := f.node.beginSend(ctx); err != nil {
		return err
	}
	defer f.node.life.Senders.Done()
	err := retryConflicts(ctx, func() error {
		return f.keys.Unblock(ctx, f.txns.Begin(time.Time{}), endpoint, change.Key, change.Place.ID)
	})
	if errors.Is(err, keys.ErrNotBlocked) {
		return fmt.Errorf("%w: %w", control.ErrNotFound, err)
	}
	return err
}

// RunSchedule sends a tick without an idempotency key, so that it stands in for no other.
func (f *flowCommands) RunSchedule(ctx context.Context, id, by string) (traceID string, err error) {
	n := f.node
	if found := n.hosted.find(id); len(found) != 1 || found[0].id != id || found[0].handler.schedule == nil {
		return "", fmt.Errorf("%w: %s is no schedule", control.ErrInvalid, id)
	}
	s, err := NewSend[time.Time, SendOption](n, BySend, id, n.config.Clock.Now().UTC(), nil)
	if err != nil {
		return "", err
	}
	s.Flow.TraceID, s.Flow.Initiator = s.Flow.ID.String(), by
	return s.Flow.TraceID, n.Send(ctx, s)
}
