package mats_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/postgres"
)

func postgresFabric(t *testing.T) *fabric {
	t.Parallel()
	return newFabric(t, memory.New(), must(postgres.Open(testserver.Postgres(t))))
}

func TestRowCommittedOutOfOrderIsStillSent(t *testing.T) {
	f := postgresFabric(t)
	node := f.node()
	noter := hostNoter(node, "T.note")
	f.start(node)
	early, late := must(f.store.DB().BeginTxx(f.ctx, nil)), must(f.store.DB().BeginTxx(f.ctx, nil))
	f.check(noter.Send(f.ctx, "inserted first", mats.InTx(early)))
	f.check(noter.Send(f.ctx, "committed first", mats.InTx(late)))
	f.check(late.Commit())
	f.wantNotes("committed first")
	f.check(early.Commit())
	f.wantNotes("committed first", "inserted first")
}

func TestReplicasShareThePendingRows(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		sender := f.node()
		f.start(sender)
		tx := must(f.store.DB().BeginTxx(f.ctx, nil))
		for _, text := range numbered(100) {
			f.check(codegen.NewTerminator[string](sender, "T.note").Send(f.ctx, text, mats.InTx(tx)))
		}
		f.check(tx.Commit())
		f.check(sender.Stop(f.ctx))

		started := make(chan error, 3)
		for range 3 {
			replica := f.node()
			hostNoter(replica, "T.note")
			go func() { started <- replica.Start(f.ctx) }()
		}
		for range 3 {
			f.check(receive(f, started))
		}
		f.eventually("the outbox is emptied", func() bool { return f.count("mats_outbox") == 0 })
		f.wantNotes(numbered(100)...)
	})
}

func TestPruningAMillionKeysDisturbsNoStage(t *testing.T) {
	f := postgresFabric(t)
	f.check(f.store.Migrate(f.ctx))
	week := 7 * 24 * time.Hour
	recent := driver.InboxKey{Stage: "recent", MessageID: uuid.New()}
	unsent := driver.OutboxRow{ID: uuid.New(), Fabric: "absent.", Due: time.Now().Add(-2 * week), Message: driver.Message{To: driver.Queue{Name: "T.x"}}}
	f.check(f.store.Begin(time.Now()).Commit(f.ctx, driver.Changes{
		At: time.Now().Add(time.Hour - week), Inbox: []driver.InboxKey{recent}, Outbox: []driver.OutboxRow{unsent},
	}, false))
	must(f.store.DB().ExecContext(f.ctx, `INSERT INTO mats_inbox (message_id, stage, recorded_at)
		SELECT lpad(to_hex(n), 32, '0')::uuid, 'old', $1 FROM generate_series(1, 1000000) n`, time.Now().Add(-week-time.Hour).UnixMilli()))

	var retries atomic.Int64
	var noter mats.Terminator[string]
	for range 3 {
		replica := f.node()
		noter = hostTerminator(replica, "T.note", func(ctx context.Context, s *mats.Stage, text string) error {
			retries.Add(int64(s.Info().Attempt - 1))
			return note(ctx, s.Tx(), text)
		})
		f.start(replica)
	}
	f.sendAll(noter, numbered(1000)...)
	f.wantNotes(numbered(1000)...)
	f.eventually("the old keys are gone", func() bool {
		var oldest int64
		f.check(f.store.DB().GetContext(f.ctx, &oldest, `SELECT min(recorded_at) FROM mats_inbox`))
		return time.Since(time.UnixMilli(oldest)) < week
	})
	if inbox, outbox := f.count("mats_inbox"), f.count("mats_outbox"); inbox != 1001 || outbox != 1 || retries.Load() != 0 || f.logs.String() != "" {
		t.Errorf("left %d keys and %d outbox rows, after %d retries", inbox, outbox, retries.Load())
	}
}

func TestSmallPoolSlowsButNeverDeadlocks(t *testing.T) {
	for name, size := range map[string]int{"one connection": 1, "two, and direct use": 2} {
		t.Run(name, func(t *testing.T) {
			f := postgresFabric(t)
			f.store.DB().SetMaxOpenConns(size)
			node := f.node()
			hostFunc(node, "T.leaf", func(ctx context.Context, s *mats.Stage, text string) (string, error) {
				if err := note(ctx, s.Tx(), text); err != nil || size == 1 {
					return "", err
				}
				return "", f.store.DB().PingContext(ctx)
			})
			top := hostRelay(node, "T.top", "T.leaf")
			f.start(node)
			f.sendAll(top, numbered(100)...)
			f.eventually("all stages have run", func() bool { return f.count("mats_inbox") == 300 && f.count("mats_outbox") == 0 })
			if got := f.count("notes"); got != 200 || f.logs.String() != "" {
				t.Errorf("%d notes were written, want 200 and no complaint", got)
			}
		})
	}
}

func TestWaitingForAConnectionIsNotTheMessagesTime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFabric(t, memory.New(), stores["sqlite"](t)) // SQLite has room for one transaction
		node := f.node()
		const limit = 8 * time.Second
		started, runs := make(chan struct{}, 10), atomic.Int64{}
		queued := hostTerminator(node, "T.queued", func(ctx context.Context, s *mats.Stage, text string) error {
			runs.Add(1)
			started <- struct{}{}
			return note(ctx, s.Tx(), text)
		}, noRetry, mats.TimeLimit(limit))
		f.start(node)
		f.check(node.Transact(f.ctx, func(ctx context.Context, tx mats.Tx) error {
			f.check(errors.Join(note(ctx, tx, "holder"), queued.Send(f.ctx, "waiter")))
			receive(f, started)
			time.Sleep(limit + limit/4)
			return nil
		}))
		if f.wantNotes("holder", "waiter"); runs.Load() != 1 {
			t.Errorf("the stage was cut off, and ran %d times", runs.Load())
		}
	})
}
