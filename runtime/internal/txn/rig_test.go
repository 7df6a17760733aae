package txn_test

import (
	"context"
	"crypto/rand"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/attach"
	"github.com/matsgen/matsgen/runtime/internal/database"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/relay"
	"github.com/matsgen/matsgen/runtime/internal/txn"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

type bubbleClock struct{}

func (bubbleClock) Now() time.Time { return time.Now() }

func (bubbleClock) At(t time.Time, f func()) func() {
	timer := time.AfterFunc(time.Until(t), f)
	return func() { timer.Stop() }
}

// confirmDelay is how long a slowConn takes over each message.
const confirmDelay = 10 * time.Millisecond

type slowConn struct {
	driver.Conn
	published atomic.Int32
}

func (c *slowConn) Publish(ctx context.Context, m driver.Message, done func(error)) {
	c.published.Add(1)
	time.AfterFunc(confirmDelay, func() { c.Conn.Publish(ctx, m, done) })
}

// A doubtfulStore commits, and then reports commitErr.
type doubtfulStore struct {
	driver.Store
	commitErr error
}

type doubtfulTx struct {
	driver.Tx
	err error
}

func (s *doubtfulStore) Begin(notBefore time.Time) driver.Tx {
	if s.commitErr == nil {
		return s.Store.Begin(notBefore)
	}
	return doubtfulTx{s.Store.Begin(notBefore), s.commitErr}
}

func (t doubtfulTx) Commit(ctx context.Context, changes driver.Changes, more bool) error {
	if err := t.Tx.Commit(ctx, changes, more); err != nil {
		return err
	}
	return t.err
}

type countingBlobs struct {
	driver.Blobs
	released atomic.Int32
}

func (*countingBlobs) Put(context.Context, []byte) (string, error) { return rand.Text(), nil }

func (b *countingBlobs) Release(context.Context, string, time.Time) error {
	b.released.Add(1)
	return nil
}

// A rig is a Manager on SQLite and the memory broker, in fake time.
type rig struct {
	*testing.T
	*txn.Manager
	conn  *slowConn
	store *doubtfulStore
	blobs *countingBlobs
}

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r, logger := &rig{T: t, blobs: &countingBlobs{}}, slog.New(slog.DiscardHandler)
		file, err := sqlite.Open(filepath.Join(t.TempDir(), "db"))
		r.check(err)
		defer file.Close()
		r.check(driver.StoreOf(file).Migrate(t.Context()))
		file.DB().MustExec("CREATE TABLE notes (note TEXT)")
		conn, err := memory.New().Connect(t.Context(), driver.Client{Logger: logger})
		r.check(err)
		defer conn.Close(t.Context())
		r.conn, r.store = &slowConn{Conn: conn}, &doubtfulStore{Store: driver.StoreOf(file)}

		db := database.New(database.Config{Store: r.store, Clock: bubbleClock{}, Logger: logger, Tracker: outage.NewTracker(logger, "database")})
		outbox := db.StartRelay(relay.NewPublisher(r.conn, logger))
		defer outbox.Stop(t.Context())
		r.Manager = &txn.Manager{
			Database: db, Conn: r.conn, Relay: outbox,
			Blobs: attach.New(attach.Config{Blobs: r.blobs, Store: r.store, Clock: bubbleClock{}, Logger: logger}, outbox),
			Clock: bubbleClock{}, Life: lifecycle.New(),
			BeforeSend: func(context.Context, flow.Outgoing) (any, error) { return nil, nil },
		}
		synctest.Wait()
		test(r)
	})
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// outgoing returns the first message of a flow.
func (r *rig) outgoing(in flow.Initiation) flow.Outgoing {
	in.Flow.ID, in.To = uuid.New(), "next"
	outgoing, err := flow.Start(in, time.Now().UnixMilli())
	r.check(err)
	return outgoing
}

func withBlob() flow.Initiation {
	return flow.Initiation{Attachments: []flow.Attachment{{Name: "large", Size: 1 << 20, Data: make([]byte, 1<<20)}}}
}

func (r *rig) send(tx *txn.Tx, in flow.Initiation) {
	_, err := tx.Send(r.Context(), r.outgoing(in))
	r.check(err)
}

func note(ctx context.Context, q driver.Querier) error {
	_, err := q.ExecContext(ctx, "INSERT INTO notes VALUES ('done')")
	return err
}

// effects are what can be seen from outside a transaction.
type effects struct{ notes, inbox, outbox, published, released int }

// want compares the effects once the time has passed.
func (r *rig) want(after time.Duration, want effects) {
	r.Helper()
	time.Sleep(after)
	synctest.Wait()
	got := effects{published: int(r.conn.published.Load()), released: int(r.blobs.released.Load())}
	for table, rows := range map[string]*int{"notes": &got.notes, "mats_inbox": &got.inbox, "mats_outbox": &got.outbox} {
		r.check(r.store.DB().Get(rows, "SELECT count(*) FROM "+table))
	}
	if got != want {
		r.Errorf("the effects are %+v, want %+v", got, want)
	}
}
