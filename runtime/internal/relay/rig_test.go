package relay

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

var errAway = errors.New("it is away")

type bubbleClock struct{}

func (bubbleClock) Now() time.Time { return time.Now() }

func (bubbleClock) At(t time.Time, f func()) func() {
	timer := time.AfterFunc(time.Until(t), f)
	return func() { timer.Stop() }
}

// A behaviour is how a fake broker treats the messages for one destination.
type behaviour struct {
	err     error
	takes   time.Duration
	maxSize int
}

type fakeBroker struct {
	driver.Conn
	mu               sync.Mutex
	behaviours       map[string]behaviour
	tried, confirmed map[string]int
}

func (b *fakeBroker) set(queue string, to behaviour) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.behaviours[queue] = to
}

func (b *fakeBroker) counts(queue string) (tried, confirmed int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.tried[queue], b.confirmed[queue]
}

func (b *fakeBroker) Publish(_ context.Context, m driver.Message, done func(error)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tried[m.To.Name]++
	how := b.behaviours[m.To.Name]
	if how.maxSize > 0 && len(m.Body) > how.maxSize {
		how.err = &driver.TooLargeError{Size: len(m.Body), Limit: how.maxSize}
	}
	time.AfterFunc(how.takes, func() {
		b.mu.Lock()
		if how.err == nil {
			b.confirmed[m.To.Name]++
		}
		b.mu.Unlock()
		done(how.err)
	})
}

// A flakyStore fails its claims and deletions while it is away.
type flakyStore struct {
	driver.Store
	away atomic.Bool
	// busy fails only its postponing.
	busy atomic.Bool
}

func (s *flakyStore) Postpone(ctx context.Context, ids []uuid.UUID, due time.Time) error {
	if s.busy.Load() {
		return errAway
	}
	return s.Store.Postpone(ctx, ids, due)
}

func (s *flakyStore) Claim(ctx context.Context, prefix string, selected driver.Selection, now time.Time, lease func(int) time.Duration) ([]driver.OutboxRow, error) {
	if s.away.Load() {
		return nil, errAway
	}
	return s.Store.Claim(ctx, prefix, selected, now, lease)
}

func (s *flakyStore) Delete(ctx context.Context, ids []uuid.UUID) error {
	if s.away.Load() {
		return errAway
	}
	return s.Store.Delete(ctx, ids)
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBuffer) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

// A rig is a publisher on a fake broker, in fake time. Its outbox is on SQLite.
type rig struct {
	*testing.T
	broker    *fakeBroker
	logs      *logBuffer
	publisher *Publisher
	store     *flakyStore
	outbox    *Outbox
	// stage has room for one message for the queue "local".
	stage chan driver.Delivery
}

func withPublisher(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, logs: &logBuffer{}, stage: make(chan driver.Delivery, 1)}
		r.broker = &fakeBroker{behaviours: map[string]behaviour{}, tried: map[string]int{}, confirmed: map[string]int{}}
		r.publisher = NewPublisher(r.broker, slog.New(slog.NewTextHandler(r.logs, nil)))
		defer r.publisher.Stop(t.Context())
		test(r)
	})
}

func withOutbox(t *testing.T, test func(*rig)) {
	withPublisher(t, func(r *rig) {
		database, err := sqlite.Open(filepath.Join(r.TempDir(), "db"))
		r.check(err)
		defer database.Close()
		r.store = &flakyStore{Store: driver.StoreOf(database)}
		r.check(r.store.Migrate(r.Context()))
		r.outbox = StartOutbox(r.publisher, OutboxConfig{
			Store: r.store, Database: outage.NewTracker(slog.New(slog.DiscardHandler), "database"), Prefix: "p.", Clock: bubbleClock{},
			LocalStage: func(q driver.Queue) func(driver.Delivery) bool {
				if q.Name != "local" {
					return nil
				}
				return r.offer
			},
		})
		defer r.outbox.Stop(r.Context())
		synctest.Wait()
		test(r)
	})
}

func (r *rig) offer(d driver.Delivery) bool {
	select {
	case r.stage <- d:
		return true
	default:
		return false
	}
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func to(queue string) driver.Message {
	return driver.Message{To: driver.Queue{Name: queue}, Body: []byte("{}")}
}

// commit puts n copies of m in the outbox, due after the given time.
func (r *rig) commit(n int, m driver.Message, after time.Duration) []driver.OutboxRow {
	r.Helper()
	rows := make([]driver.OutboxRow, n)
	for i := range rows {
		rows[i] = driver.OutboxRow{ID: uuid.New(), Fabric: "p.", Due: time.Now().Add(after), Message: m}
	}
	r.check(r.store.Begin(time.Time{}).Commit(r.Context(), driver.Changes{Outbox: rows}, false))
	return rows
}

func (r *rig) wantConfirmed(queue string, want int) {
	r.Helper()
	if _, got := r.broker.counts(queue); got != want {
		r.Fatalf("the broker has %d messages for %s, want %d", got, queue, want)
	}
}

func (r *rig) wantRows(want int) {
	r.Helper()
	var got int
	r.check(r.store.DB().Get(&got, "SELECT count(*) FROM mats_outbox"))
	if got != want {
		r.Fatalf("the outbox has %d rows, want %d", got, want)
	}
}

// wantStuck takes the names of the stuck destinations, oldest first, with spaces between.
func (r *rig) wantStuck(want string) {
	r.Helper()
	var names []string
	for _, stuck := range r.publisher.Stuck() {
		names = append(names, stuck.To.Name)
	}
	if got := strings.Join(names, " "); got != want {
		r.Fatalf("%q are stuck, want %q", got, want)
	}
}

// timed returns how long start takes to call back.
func timed(start func(done func())) time.Duration {
	began, done := time.Now(), make(chan struct{})
	start(func() { close(done) })
	<-done
	return time.Since(began)
}
