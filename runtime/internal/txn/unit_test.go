package txn_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/txn"
)

func TestAUnitThatClosesDuringASendForbidsTheCommit(t *testing.T) {
	withRig(t, func(r *rig) {
		tx := r.Begin(time.Time{})
		ctx, unit := tx.Open(r.Context(), nil)
		sent := make(chan error)
		go func() {
			sent <- txn.UnitOf(ctx).Send(ctx, nil, func(ctx context.Context, _ driver.Querier) ([]txn.Message, error) {
				time.Sleep(time.Second)
				m, err := r.Encode(ctx, nil, r.outgoing(withBlob()))
				return []txn.Message{m}, err
			})
		}()
		synctest.Wait()
		if unit.Close() == nil {
			r.Error("the transaction may commit without the message")
		}
		tx.Rollback()
		if <-sent == nil {
			r.Error("the send succeeded")
		}
		r.want(time.Minute, effects{released: 1})
	})
}

func TestAClosedUnitRefusesUse(t *testing.T) {
	withRig(t, func(r *rig) {
		tx := r.Begin(time.Time{})
		ctx, unit := tx.Open(r.Context(), nil)
		r.check(unit.Close())
		for use, err := range map[string]error{
			"SQL":  note(ctx, unit.SQL()),
			"Send": unit.Send(ctx, nil, nil),
			"Nest": unit.Nest(ctx, func(context.Context, driver.Querier) error { return nil }),
		} {
			if err == nil {
				r.Errorf("%s succeeded", use)
			}
		}
		r.check(tx.Commit(txn.Options{}))
		r.want(time.Minute, effects{})
	})
}

func TestANestedFailureSpoilsTheUnitEvenIfItIsIgnored(t *testing.T) {
	withRig(t, func(r *rig) {
		for want, work := range map[string]func() error{
			"":            func() error { return nil },
			"no stock":    func() error { return errors.New("no stock") },
			"it panicked": func() error { panic("oops") },
		} {
			tx := r.Begin(time.Time{})
			ctx, unit := tx.Open(r.Context(), nil)
			_ = fault.Recover(func() error { return unit.Nest(ctx, func(context.Context, driver.Querier) error { return work() }) })
			if err := unit.Close(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				r.Errorf("Close returned %v, want %q", err, want)
			}
			tx.Rollback()
		}
	})
}
