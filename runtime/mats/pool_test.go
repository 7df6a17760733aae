package mats_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

// holdPool takes the only connection for transactions, until release is called.
func (f *fabric) holdPool(node *mats.Node) (release func()) {
	held, released, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	go func() {
		done <- node.Transact(f.ctx, func(ctx context.Context, tx mats.Tx) error {
			err := note(ctx, tx, "holder")
			close(held)
			<-released
			return err
		})
	}()
	receive(f, held)
	return func() {
		close(released)
		f.check(receive(f, done))
	}
}

// Time is simulated, so the wait can outlast every limit of the runtime's.
func TestWaitingForAConnectionIsNoFailure(t *testing.T) {
	t.Parallel()
	for name, connections := range map[string]int{"single writer": 16, "pool of one": 1} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFabric(t, memory.New(), must(sqlite.Open(filepath.Join(t.TempDir(), "test.db"))))
				f.store.DB().SetMaxOpenConns(connections)
				node := f.node()
				var runs atomic.Int32
				var failed atomic.Bool
				noSQL := hostTerminator(node, "T.noSQL", func(context.Context, *mats.Stage, string) error {
					runs.Add(1)
					return nil
				})
				failsOnce := hostTerminator(node, "T.failsOnce", func(ctx context.Context, s *mats.Stage, text string) error {
					if runs.Add(1); failed.CompareAndSwap(false, true) {
						return errors.New("not yet")
					}
					return note(ctx, s.Tx(), text)
				})
				parker := hostSteps(node, "T.parker",
					step("", func(_ context.Context, flow *textFlow, key string) (mats.Outcome, error) {
						runs.Add(1)
						return codegen.AwaitOutcome(flow.Stage, "Back", key)
					}),
					step("Back", func(context.Context, *textFlow, string) (mats.Outcome, error) { panic("never resumed") }))
				noter := hostNoter(node, "T.note")
				f.start(node)
				f.check(noter.Send(f.ctx, "due meanwhile", mats.After(time.Second)))

				release := f.holdPool(node)
				f.check(errors.Join(noSQL.Send(f.ctx, ""), failsOnce.Send(f.ctx, "retried"), parker.Send(f.ctx, "key")))
				var senders sync.WaitGroup
				var sendErr, transactErr error
				senders.Go(func() { sendErr = noter.Send(f.ctx, "delayed", mats.After(time.Second)) })
				senders.Go(func() {
					transactErr = node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error { return noter.Send(ctx, "transacted") })
				})
				var unhealthy error
				for range 150 {
					time.Sleep(time.Second)
					unhealthy = node.Health()
					if unhealthy != nil {
						break
					}
				}
				release()
				senders.Wait()
				f.check(errors.Join(unhealthy, sendErr, transactErr))
				f.wantNotes("holder", "due meanwhile", "retried", "delayed", "transacted")
				if runs.Load() != 4 || f.count("mats_waits") != 1 || strings.Contains(f.logs.String(), "unavailable") {
					t.Errorf("got %d runs, want 4, with one flow parked and no outage in the log", runs.Load())
				}
			})
		})
	}
}

func TestSendThatWaitsForAConnectionHonoursItsContext(t *testing.T) {
	t.Parallel()
	for name, open := range stores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFabric(t, memory.New(), open(t))
			f.store.DB().SetMaxOpenConns(1)
			node := f.node()
			noter := hostNoter(node, "T.note")
			f.start(node)
			release := f.holdPool(node)
			ctx, cancel := context.WithTimeout(f.ctx, 200*time.Millisecond)
			defer cancel()
			err := noter.Send(ctx, "given up", mats.After(time.Hour))
			release()
			if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, mats.ErrCommitUnknown) || errors.Is(err, driver.ErrUnavailable) {
				t.Errorf("got %v, want the context's error and no talk of an outage", err)
			}
			if rows := f.count("mats_outbox"); rows != 0 {
				t.Errorf("the outbox has %d rows", rows)
			}
		})
	}
}
