package postgres_test

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/postgres"
)

// A pair is two transactions on a store that has room for one.
type pair struct {
	*drivertest.StoreClient
	t *testing.T
	// other is a second store on the database.
	other *postgres.Store
}

const (
	addFirst  = "INSERT INTO firsts VALUES ($1)"
	addSecond = "INSERT INTO items SELECT $1::int FROM pg_advisory_xact_lock_shared(1) RETURNING id"
)

func newPair(t *testing.T) pair {
	t.Parallel()
	dsn := testserver.Postgres(t)
	p := pair{drivertest.UseStore(t, open(t, dsn)), t, open(t, dsn)}
	p.Exec(p.DB(), "CREATE TABLE firsts (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
	p.DB().SetMaxOpenConns(2)
	return p
}

// An overlap is a first transaction that has tried to commit while a second waited with its statement.
type overlap struct {
	committed error
	tx        driver.Tx
	loan      driver.Loan
	cancel    context.CancelFunc
	ran       chan error
}

func (p pair) overlap(first, second int, changes driver.Changes, call pgxCall) overlap {
	tx, loan := p.Borrow()
	p.Exec(loan, addFirst, first)
	o := overlap{ran: make(chan error, 1)}
	o.tx, o.loan = p.Borrow()
	var ctx context.Context
	ctx, o.cancel = context.WithCancel(p.Ctx)
	p.t.Cleanup(o.cancel)
	go func() { o.ran <- call(ctx, postgres.Pgx(o.loan), addSecond, second) }()
	testserver.Eventually(p.t, "the second waits", func() bool { return o.tx.Waited() > 20*time.Millisecond })
	o.committed = tx.Commit(p.Ctx, changes, false)
	return o
}

// warmUp returns once the two share a round trip, which needs their statements prepared.
func (p pair) warmUp(call pgxCall) {
	id := 1000
	testserver.Eventually(p.t, "a statement has followed a commit", func() bool {
		id++
		o := p.overlap(id, id, drivertest.StoreChanges(1, 1), call)
		defer o.tx.Rollback()
		var runs int
		p.Must(errors.Join(o.committed, <-o.ran, o.loan.GetContext(p.Ctx, &runs, `SELECT coalesce(sum(generic_plans + custom_plans), 0)
			FROM pg_prepared_statements WHERE name LIKE 'stmtcache\_mats\_%' AND statement = $1`, addSecond)))
		return runs > 0
	})
}

func (p pair) wantFirst(id int, want bool) {
	p.t.Helper()
	var got bool
	if p.Must(p.other.DB().Get(&got, "SELECT EXISTS (SELECT FROM firsts WHERE id = $1)", id)); got != want {
		p.t.Errorf("the first transaction's row %d exists: %v, want %v", id, got, want)
	}
}

func TestCommitAndNextStatementKeepTheirOwnErrors(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"Exec", "Query"} {
		t.Run(name, func(t *testing.T) {
			p, call := newPair(t), pgxCalls[name]
			p.warmUp(call)
			changes := drivertest.StoreChanges(1, 1)
			o := p.overlap(1, 1, changes, call)
			p.Must(errors.Join(o.committed, <-o.ran, o.tx.Commit(p.Ctx, driver.Changes{}, false)))
			p.wantFirst(1, true)

			o = p.overlap(2, 2, changes, call)
			drivertest.WantFailure(t, o.committed, driver.ErrDuplicate)
			p.Must(errors.Join(<-o.ran, o.tx.Commit(p.Ctx, driver.Changes{}, false)))
			p.wantFirst(2, false)

			changes = drivertest.StoreChanges(1, 1)
			o = p.overlap(1, 3, changes, call) // It fails at the COMMIT itself.
			drivertest.WantFailure(t, o.committed, nil)
			p.Must(errors.Join(<-o.ran, o.tx.Commit(p.Ctx, driver.Changes{}, false)))
			p.WantSeen(changes.Inbox[0], false)

			o = p.overlap(4, 3, drivertest.StoreChanges(1, 1), call)
			p.Must(o.committed)
			wantError(t, <-o.ran, "23505")
			o.tx.Rollback()
			p.wantFirst(4, true)
			p.WantItems(1, 2, 3)
		})
	}
}

func TestCommitIsAnsweredThoughTheNextStatementWaits(t *testing.T) {
	p, call := newPair(t), pgxCalls["Exec"]
	p.warmUp(call)
	holder := p.other.DB().MustBegin()
	holder.MustExec("SELECT pg_advisory_xact_lock(1)")
	o := p.overlap(1, 1, drivertest.StoreChanges(1, 1), call)
	p.Must(o.committed)
	o.cancel()
	if err := <-o.ran; !errors.Is(err, context.Canceled) {
		t.Errorf("the statement ended with %v", err)
	}
	o.tx.Rollback()
	p.Must(holder.Rollback())
	p.wantFirst(1, true)
	p.WantItems()
}

func TestCancelledStatementLeavesTheCommitBeforeItAlone(t *testing.T) {
	p, call := newPair(t), pgxCalls["Exec"]
	p.warmUp(call)
	holder := p.other.DB().MustBegin()
	holder.MustExec(addFirst, 1) // The first's COMMIT waits for this.
	cancelled := make(chan struct{})
	o := p.overlap(1, 1, drivertest.StoreChanges(1, 1), func(ctx context.Context, tx postgres.PgxTx, sql string, args ...any) error {
		ctx, cancel := context.WithCancel(ctx)
		go func() {
			defer close(cancelled)
			testserver.Eventually(t, "the commit waits", func() bool {
				return p.other.DB().QueryRow("SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'").Scan() == nil
			})
			cancel()
			_ = holder.Rollback()
		}()
		return call(ctx, tx, sql, args...)
	})
	<-cancelled
	if err := <-o.ran; err != nil && !errors.Is(err, driver.ErrNotBegun) { // It may be quicker than its cancellation.
		t.Errorf("the wait for another's commit ended with %v, for which a message is charged", err)
	}
	o.tx.Rollback()
	p.Must(o.committed)
	p.wantFirst(1, true)
}

type panickingValue struct{}

func (panickingValue) Value() (sqldriver.Value, error) { panic("no value") }

func TestPanicOfAnArgumentLeavesTheCommitBeforeItAlone(t *testing.T) {
	p, call := newPair(t), pgxCalls["Exec"]
	p.warmUp(call)
	o := p.overlap(1, 1, drivertest.StoreChanges(1, 1), func(ctx context.Context, tx postgres.PgxTx, sql string, _ ...any) (err error) {
		defer func() { err = fmt.Errorf("%v", recover()) }()
		return call(ctx, tx, sql, panickingValue{})
	})
	wantError(t, <-o.ran, "no value")
	o.tx.Rollback()
	p.Must(o.committed)
	p.wantFirst(1, true)
}

func TestCommitThatNobodyTakesIsSentByItsOwner(t *testing.T) {
	t.Parallel()
	c := use(t)
	id := 0
	testserver.Eventually(t, "a transaction has been prompt enough to wait for the next", func() (asked bool) {
		id++
		tx, loan := c.Borrow()
		c.Must(c.Add(loan, id))
		tx.Overlap(func() { asked = true })
		changes := drivertest.StoreChanges(1, 0)
		c.Must(tx.Commit(c.Ctx, changes, true))
		c.WantSeen(changes.Inbox[0], true)
		return asked
	})
}
