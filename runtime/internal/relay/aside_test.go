package relay

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

type bubbleClock struct{}

func (bubbleClock) Now() time.Time { return time.Now() }

func (bubbleClock) At(t time.Time, f func()) func() {
	timer := time.AfterFunc(time.Until(t), f)
	return func() { timer.Stop() }
}

// A slowStarter takes a while over its first message, as a broker does for a new queue.
type slowStarter struct {
	driver.Conn
	published atomic.Int32
}

func (c *slowStarter) Publish(_ context.Context, _ driver.Message, done func(error)) {
	takes := time.Millisecond
	if c.published.Add(1) == 1 {
		takes = 1500 * time.Millisecond
	}
	time.AfterFunc(takes, func() { done(nil) })
}

func TestSteadyTimersArePunctualAgainAfterASlowConfirm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, err := sqlite.Open(filepath.Join(t.TempDir(), "db"))
		if err != nil {
			t.Fatal(err)
		}
		defer store.Close()
		if err := store.Migrate(t.Context()); err != nil {
			t.Fatal(err)
		}
		conn, logger := &slowStarter{}, slog.New(slog.DiscardHandler)
		r := Start(Config{Conn: conn, Store: driver.StoreOf(store), Database: outage.NewTracker(logger, "database"), Logger: logger, Clock: bubbleClock{}})
		defer r.Stop(t.Context())

		const timers, interval, settledAfter = 60, 300 * time.Millisecond, 40
		for i := range int32(timers) {
			row := driver.OutboxRow{ID: uuid.New(), Due: time.Now().Add(interval), Message: driver.Message{To: driver.Queue{Name: "q"}, Body: []byte("{}")}}
			if err := driver.StoreOf(store).Begin(time.Time{}).Commit(t.Context(), driver.Changes{Outbox: []driver.OutboxRow{row}}, false); err != nil {
				t.Fatal(err)
			}
			r.WakeAt(row.Due)
			time.Sleep(interval + 10*time.Millisecond)
			if published := conn.published.Load(); i > settledAfter && published != i+1 {
				t.Fatalf("%d timers are due, and %d were published", i+1, published)
			}
		}
	})
}
