package schedule

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// A world is the database, the broker and the clock of schedulers that a test steps by hand.
type world struct {
	t        *testing.T
	now      time.Time
	settings map[string]string
	// writesLeft is how many more writes the database takes.
	writesLeft int
	sent       []string
}

func newWorld(t *testing.T) *world {
	return &world{t: t, now: instant("2030-01-01T00:30:00Z"), settings: map[string]string{}, writesLeft: 1000}
}

func (w *world) Now() time.Time { return w.now }

func (w *world) At(time.Time, func()) func() { return func() {} }

func (w *world) Settings(context.Context, string, string) (map[string]string, error) {
	return w.settings, nil
}

func (w *world) SwapSetting(_ context.Context, _, name, from, to string) (bool, error) {
	if w.writesLeft == 0 {
		return false, errors.New("read-only")
	}
	if w.writesLeft--; w.settings[name] != from {
		return false, nil
	}
	if w.settings[name] = to; to == "" {
		delete(w.settings, name)
	}
	return true, nil
}

func (w *world) config(expression string) Config {
	logger := slog.New(slog.DiscardHandler)
	return Config{
		ID: "T.tick", Times: parse(w.t, expression, "UTC"), Settings: w, Clock: w,
		Database: outage.NewTracker(logger, "database"), Logger: logger,
		Send: func(_ context.Context, tick time.Time) error {
			w.sent = append(w.sent, tick.Format("15:04"))
			return nil
		},
		HasRun: func(_ context.Context, tick time.Time) (bool, error) {
			return strings.Contains(strings.Join(w.sent, " "), tick.Format("15:04")), nil
		},
	}
}

func (w *world) join(expression string) *scheduler {
	s := &scheduler{Config: w.config(expression)}
	if err := s.join(w.t.Context()); err != nil {
		w.t.Fatal(err)
	}
	return s
}

// after lets time pass, and then has each scheduler go as far as it can.
func (w *world) after(d time.Duration, schedulers ...*scheduler) {
	w.now = w.now.Add(d)
	for _, s := range schedulers {
		for more, err := true, error(nil); more && err == nil; {
			more, err = s.advance(w.t.Context(), w.t.Context())
		}
	}
}

func (w *world) wantSent(want string) {
	w.t.Helper()
	if got := strings.Join(w.sent, " "); got != want {
		w.t.Errorf("the ticks sent were %q, want %q", got, want)
	}
}

func TestOneReplicaSendsEachTick(t *testing.T) {
	w := newWorld(t)
	a, b := w.join("@hourly"), w.join("0 * * * *")
	w.after(30*time.Minute, a, b)
	w.after(time.Hour, b, a)
	w.wantSent("01:00 02:00")
}

func TestOneTickRunsWhereverAnOutageBegins(t *testing.T) {
	for writes, want := range []string{"01:00 05:00", "01:00 02:00 05:00", "01:00 02:00 05:00"} {
		w := newWorld(t)
		a := w.join("@hourly")
		w.writesLeft = writes // with none, the first tick falls in the outage
		w.after(30*time.Minute, a)
		for range 3 {
			w.after(time.Hour, a)
		}
		w.writesLeft = 1000
		b := w.join("@hourly")
		w.after(30*time.Minute, b, a)
		w.after(30*time.Minute, a, b)
		w.wantSent(want)
	}
}

func TestAnotherReplicaSendsTheTickOfOneThatDied(t *testing.T) {
	w := newWorld(t)
	a, b := w.join("@hourly"), w.join("@hourly")
	life, die := context.WithCancel(t.Context())
	a.Send = func(context.Context, time.Time) error {
		die()
		return life.Err()
	}
	w.now = w.now.Add(30 * time.Minute)
	if _, err := a.advance(life, life); err == nil {
		t.Error("the tick was sent")
	}
	w.after(0, b)
	w.wantSent("")
	w.after(lateness, b)
	w.wantSent("01:00")
}

func TestClockFarAheadDoesNotSilenceTheOthers(t *testing.T) {
	w := newWorld(t)
	right := w.join("@hourly")
	const ahead = 1000*day + 5*time.Hour
	w.after(ahead, w.join("@hourly"))
	w.sent = nil
	w.after(30*time.Minute-ahead, right)
	w.after(time.Hour, right)
	w.wantSent("01:00 02:00")
}

func TestRecordsOfUnusedExpressionsAreRemoved(t *testing.T) {
	w := newWorld(t)
	w.join("@hourly")
	w.join("@yearly")
	w.after(keepUnused + day)
	running, stop := context.WithCancel(t.Context())
	var group sync.WaitGroup
	err := Start(t.Context(), running, &group, w.config("@daily"))
	stop()
	if group.Wait(); err != nil || len(w.settings) != 2 {
		t.Errorf("the records are %q, and the error is %v", w.settings, err)
	}
}
