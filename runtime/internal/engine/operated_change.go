package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/internal/keys"
	"github.com/matsgen/matsgen/runtime/internal/txn"
	"github.com/matsgen/matsgen/runtime/internal/waits"
)

var errMovedOn = fmt.Errorf("%w: the flow has ended or moved on since it was listed", control.ErrNotFound)

// CheckInput says why JSON that a person wrote is no T. Unlike a stage, it refuses a field
// that T lacks: that is a slip of the hand, and the field that was meant would be zero.
func CheckInput[T any](input []byte) error {
	if _, err := jsonvalue.Unmarshal[T](input); err != nil {
		return err
	}
	strict := json.NewDecoder(bytes.NewReader(input))
	strict.DisallowUnknownFields()
	return strict.Decode(new(T))
}

func (o *operated) Cancel(ctx context.Context, endpoint string, change control.Change, by string) error {
	s, err := NewSend[struct{}, SendOption](o.node, ByCancel, endpoint, struct{}{}, nil)
	if err != nil {
		return err
	}
	return o.change(ctx, s, func(ctx context.Context, tx driver.Querier) error {
		key := change.Key
		if change.Place.ID != uuid.Nil {
			parked, activity, err := o.lockListed(ctx, tx, change.Place)
			if err != nil {
				return err
			}
			if key = parked.Key; key == "" || activity == flow.Queued || flow.EndpointOf(parked.To) != endpoint {
				return fmt.Errorf("%w: the entry is no live flow of a key of %s", control.ErrInvalid, endpoint)
			}
		}
		return o.node.Cancel(ctx, s, key, by)
	})
}

func (o *operated) Resume(ctx context.Context, stage string, change control.Change) error {
	n := o.node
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
	return o.change(ctx, s, func(ctx context.Context, tx driver.Querier) error {
		id := change.Place.ID
		if id == uuid.Nil {
			return n.Resume(ctx, s, change.Key)
		}
		// An entry goes by its id, since a list has only the start of a long key.
		if parked, activity, err := o.lockListed(ctx, tx, change.Place); err != nil {
			return err
		} else if parked.To != stage || !flow.IsAwait(id, parked) || activity != flow.Awaiting && activity != "" {
			return fmt.Errorf("%w: the entry does not await at %s", control.ErrInvalid, stage)
		}
		return n.initiate(ctx, s, func(ctx context.Context, tx driver.Querier) ([]flow.Outgoing, error) {
			parked, err := o.waits.Take(ctx, tx, id)
			if err != nil {
				return nil, err
			}
			next, err := o.keys.Continue(ctx, tx, id, flow.Resume(parked, s.Initiation, n.now()))
			return []flow.Outgoing{next}, err
		})
	})
}

// change runs work in a transaction of its own, and again after a deadlock.
func (o *operated) change(ctx context.Context, s *Send, work func(context.Context, driver.Querier) error) error {
	if _, err := o.node.db.Store(); err != nil {
		return fmt.Errorf("%w: a %s %w", control.ErrInvalid, s.Kind, err)
	}
	err := o.node.observeInitiation(ctx, Initiation{s.Kind, s.To}, func(ctx context.Context, done *Completion) (err error) {
		for range maxConflicts {
			if err = o.node.transact(ctx, done, (*txn.Tx).ReadCommitted, work); !errors.Is(err, driver.ErrConflict) || ctx.Err() != nil {
				break
			}
		}
		return err
	})
	if errors.Is(err, keys.ErrNotLive) || errors.Is(err, waits.ErrNotWaiting) {
		return fmt.Errorf("%w: %w", control.ErrNotFound, err)
	}
	return err
}

// lockListed keeps a flow where a list has shown it, until tx ends.
func (o *operated) lockListed(ctx context.Context, tx driver.Querier, place control.Place) (*flow.Envelope, flow.Activity, error) {
	store, _ := o.node.db.Store() // change has seen to that.
	row, err := store.LockWait(ctx, tx, place.ID)
	if err != nil {
		return nil, "", err
	} else if row == nil {
		return nil, "", errMovedOn
	}
	parked, err := flow.Decode(row.Body)
	if err != nil {
		return nil, "", err
	}
	// A later flow that awaits the same key gets the same id. No other wait's id is used twice.
	if flow.IsAwait(row.ID, parked) && max(0, row.Since.UnixMilli()) != place.Millis {
		return nil, "", errMovedOn
	}
	return parked, flow.Activity(row.Activity), nil
}

// RunSchedule sends a tick without an idempotency key, so that it stands in for no other.
func (o *operated) RunSchedule(ctx context.Context, id, by string) (traceID string, err error) {
	n := o.node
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
