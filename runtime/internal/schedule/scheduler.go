// Package schedule sends the ticks of a cron expression.
//
// A tick is sent only when it falls due, so only the expressions of running replicas
// tick. Those that share an expression share a record in the database. It decides which
// of them sends a tick, and tells one that starts whether a tick was missed. A tick is
// written there before it is sent, and the next is not taken until the broker has it, so
// an outage of either holds back one tick and no more.
package schedule

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

const (
	// lateness is the delay from which a tick stands in for those that have fallen since.
	// It is also how long a replica has to send a tick before the others try.
	lateness = 2 * time.Second
	// slowSend is the real time from which a send counts as held up.
	slowSend = 500 * time.Millisecond
	// maxSkew is how far ahead another replica's clock may be and still be believed.
	maxSkew = time.Minute
	// pollInterval is how often the clock is read, since an alarm misses its being set
	// forward, and a machine's sleep.
	pollInterval = time.Second
	// keepUnused is how long the record of an expression outlasts its last replica.
	keepUnused = 7 * day
)

// Config is what the sending of ticks works with.
type Config struct {
	// ID names the schedule within its Prefix.
	ID, Prefix string
	Times      Times
	Settings   driver.Settings
	// Database hears of the result of every use of Settings.
	Database *outage.Tracker
	Clock    driver.Clock
	Logger   *slog.Logger
	// Send makes one attempt to hand a tick to the broker. A repeat must do no harm.
	Send func(ctx context.Context, tick time.Time) error
	// HasRun reports whether a tick's stage has committed.
	HasRun func(ctx context.Context, tick time.Time) (bool, error)
}

// A scheduler sends the ticks of one schedule for one replica.
type scheduler struct {
	Config

	// mu is held while ticks are being sent.
	mu sync.Mutex
	// due is when this replica next looks at the record.
	due         time.Time
	cancelAlarm func()
}

// Start enters the expression among the schedule's records, which ctx bounds. Ticks are
// then sent until running ends, and the last has been by the time that group is done.
func Start(ctx, running context.Context, group *sync.WaitGroup, config Config) error {
	s := &scheduler{Config: config}
	err := errOvertaken
	for errors.Is(err, errOvertaken) {
		err = s.join(ctx)
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setAlarm(running, s.due)
	group.Go(func() { s.poll(running) })
	return nil
}

func (s *scheduler) join(ctx context.Context) error {
	records, err := s.read(ctx)
	if err != nil {
		return err
	}
	now, own := s.Clock.Now(), records[s.name()]
	delete(records, s.name())
	var latest record
	for _, other := range records {
		if other.At.After(latest.At) && !other.At.After(now.Add(maxSkew)) {
			latest = other
		}
	}
	s.due = s.Times.Next(now)
	if own.stored != "" {
		own = s.corrected(own, now)
	}
	if due := firstDue(s.Times, own, latest, now); !due.Equal(own.Due) {
		own.Due, own.Sending = due, time.Time{}
	}
	if own.Sending.IsZero() {
		own.At = now
	}
	if err := s.write(ctx, &own); err != nil {
		return err
	}
	if own.Due.Before(s.due) {
		s.due = own.Due
	}
	if !own.Sending.IsZero() {
		s.due = now
	}
	for name, other := range records {
		if now.Sub(other.Due) > keepUnused {
			_ = s.swap(ctx, name, other.stored, "") // or else at the next start
		}
	}
	return nil
}

// corrected repairs a record that is missing, or was written by a clock far ahead.
func (s *scheduler) corrected(r record, now time.Time) record {
	if r.Due.IsZero() || r.Due.After(s.Times.Next(now.Add(maxSkew))) {
		r.Due = s.due
	}
	return r
}

// setAlarm needs s.mu held.
func (s *scheduler) setAlarm(running context.Context, at time.Time) {
	if s.cancelAlarm != nil {
		s.cancelAlarm()
	}
	s.cancelAlarm = s.Clock.At(at, func() { s.wake(running) })
}

func (s *scheduler) poll(running context.Context) {
	for outage.Sleep(running, pollInterval) {
		s.wake(running)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancelAlarm()
}

// wake sends what is due, waiting out outages, and sets the alarm for the next tick.
func (s *scheduler) wake(running context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if running.Err() != nil || s.Clock.Now().Before(s.due) {
		return
	}
	// A tick that has been taken gets a moment to finish, or the others would wait for it.
	ctx, cancel := context.WithCancel(context.WithoutCancel(running))
	defer cancel()
	defer context.AfterFunc(running, func() { time.AfterFunc(lateness, cancel) })()

	for more := true; more && running.Err() == nil; {
		_ = outage.Retry(running, func() (err error) { // fails only when the replica stops
			if more, err = s.advance(ctx, running); errors.Is(err, errOvertaken) {
				more, err = true, nil
			}
			return err
		})
	}
	if now := s.Clock.Now(); s.due.After(now) {
		s.setAlarm(running, s.due)
	} else { // the poll comes back to the tick that another replica is sending
		s.setAlarm(running, s.Times.Next(now))
	}
}

// advance takes the record one tick further, if it can.
func (s *scheduler) advance(ctx, running context.Context) (more bool, err error) {
	records, err := s.read(ctx)
	if err != nil {
		return false, err
	}
	now, began := s.Clock.Now(), time.Now()
	r := s.corrected(records[s.name()], now)
	heldUp := false
	switch {
	case r.Sending.IsZero() && r.Due.After(now):
		s.due = s.Times.Next(now)
		return false, nil
	case r.Sending.IsZero():
		r.Sending, r.At = r.Due, now
		r.Due = s.following(r.Sending, now)
		if err := s.write(ctx, &r); err != nil {
			return false, err
		}
	case now.Sub(r.At).Abs() < lateness:
		return false, nil
	default: // the replica that took it has died, or cannot get through
		ran, err := s.HasRun(ctx, r.Sending)
		if err != nil {
			return false, err
		}
		if heldUp = !ran; ran {
			r.Sending = time.Time{}
			return true, s.write(ctx, &r)
		}
	}

	tick := r.Sending
	err = outage.Retry(running, func() error {
		err := s.Send(ctx, tick)
		if err != nil && !heldUp && running.Err() == nil {
			s.Logger.Warn("cannot send a tick; retrying", "stage", s.ID, "due", tick, "error", err)
		}
		heldUp = heldUp || err != nil
		return err
	})
	if err != nil {
		return false, err
	}
	if due := s.following(tick, s.Clock.Now()); due.After(r.Due) && (heldUp || time.Since(began) > slowSend) {
		r.Due = due
	}
	if skipped := s.Times.Next(tick); skipped.Before(r.Due) {
		s.Logger.Warn("ticks skipped: they fell in an outage, or while no replica ran", "stage", s.ID, "from", skipped, "next", r.Due)
	}
	r.Sending, s.due = time.Time{}, r.Due
	return true, s.write(ctx, &r)
}

// following returns the tick to go on with after one that is sent now.
func (s *scheduler) following(tick, now time.Time) time.Time {
	if now.Sub(tick) > lateness {
		return s.Times.Next(now)
	}
	return s.Times.Next(tick)
}
