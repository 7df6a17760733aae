package mats_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
)

// backlog queues messages for an endpoint that is not hosted yet.
func (f *fabric) backlog(id string, texts ...string) {
	sender := f.node(withoutStore)
	f.start(sender)
	f.sendAll(codegen.NewTerminator[string](sender, id), texts...)
}

func TestBatchSharesTransactionsOnlyUnderBacklog(t *testing.T) {
	f := postgresFabric(t)
	f.backlog("T.note", numbered(400)...)
	node := f.node()
	noter := hostNoter(node, "T.note", mats.Batch(20))
	f.start(node)
	f.wantNotes(numbered(400)...)
	var sizes []int
	f.check(f.store.DB().SelectContext(f.ctx, &sizes, `SELECT count(*) FROM notes GROUP BY xmin::text`))
	if slices.Max(sizes) != 20 {
		t.Errorf("the transactions held %v messages, want up to 20", sizes)
	}
	f.check(noter.Send(f.ctx, "alone"))
	f.wantNotes(append(numbered(400), "alone")...)
}

func TestBatchIsBoundedByItsSizeOnceDecoded(t *testing.T) {
	f := postgresFabric(t)
	f.backlog("T.large", slices.Repeat([]string{strings.Repeat(" ", 1<<20)}, 24)...)
	node := f.node()
	hostTerminator(node, "T.large", func(ctx context.Context, s *mats.Stage, _ string) error { return note(ctx, s.Tx(), "x") }, mats.Batch(100))
	f.start(node)
	f.wantNotes(slices.Repeat([]string{"x"}, 24)...)
	var sizes []int
	f.check(f.store.DB().SelectContext(f.ctx, &sizes, `SELECT count(*) FROM notes GROUP BY xmin::text`))
	if slices.Max(sizes) > 4 {
		t.Errorf("the transactions held %v messages of 1 MiB", sizes)
	}
}

func TestBatchChargesOnlyTheGuilty(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		f.backlog("T.mixed", numbered(200)...)
		node := f.node()
		after := hostNoter(node, "T.after", mats.Batch(16))
		hostTerminator(node, "T.mixed", func(ctx context.Context, s *mats.Stage, text string) error {
			err := errors.Join(note(ctx, s.Tx(), text), after.Send(ctx, text))
			switch text {
			case "50":
				return errors.New("guilty")
			case "100":
				return &mats.Failure{Code: "guilty"}
			case "150":
				_, _ = s.Tx().ExecContext(ctx, `INSERT INTO notes VALUES (NULL)`)
			}
			return err
		}, mats.Batch(16), noRetry)
		f.start(node)
		f.take("T.mixed~dead", 3)
		innocent := slices.DeleteFunc(numbered(200), func(text string) bool { return text == "50" || text == "100" || text == "150" })
		f.wantNotes(slices.Repeat(innocent, 2)...)
	})
}

func TestBatchesThatDeadlockFallBackAtNoCost(t *testing.T) {
	f := postgresFabric(t)
	f.backlog("T.lock", numbered(100)...)
	node := f.node()
	var mu sync.Mutex
	handled := map[string]int{} // by transaction
	var claimed, deadlocks atomic.Int64
	var bothHold sync.WaitGroup
	bothHold.Add(2)
	hostTerminator(node, "T.lock", func(ctx context.Context, s *mats.Stage, text string) error {
		var xid string
		if err := s.Tx().GetContext(ctx, &xid, `SELECT pg_current_xact_id()::text`); err != nil {
			return err
		}
		// The second messages of two batches take two locks in opposite orders.
		mu.Lock()
		handled[xid]++
		position := handled[xid]
		mu.Unlock()
		if position != 2 {
			return note(ctx, s.Tx(), text)
		}
		if key := claimed.Add(1); key <= 2 {
			_, _ = s.Tx().ExecContext(ctx, `SELECT pg_advisory_xact_lock($1)`, key)
			bothHold.Done()
			bothHold.Wait()
			if _, err := s.Tx().ExecContext(ctx, `SELECT pg_advisory_xact_lock($1)`, 3-key); err != nil {
				deadlocks.Add(1)
			}
		}
		return note(ctx, s.Tx(), text)
	}, mats.Batch(10), mats.Concurrency(2), noRetry)
	f.start(node)
	f.wantNotes(numbered(100)...)
	if deadlocks.Load() != 1 {
		t.Errorf("there were %d deadlocks, want 1", deadlocks.Load())
	}
}
