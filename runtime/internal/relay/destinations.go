package relay

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// confirmTimeout is the longest that a stage waits for the broker to take rows that
	// are safe in the outbox.
	confirmTimeout = time.Second
	// stuckFor is how long a destination counts as stuck after its last failure. It
	// is tried more often than that while any of its messages wait.
	stuckFor = 3 * longestLease
	// maxQuarantined keeps a claim within the number of parameters that a database takes.
	maxQuarantined = 10_000
	// backlogRechecks is for a destination that has had a backlog. A claim can miss all
	// of that, since MySQL locks even the rows that another claim only passes over.
	backlogRechecks = 3

	logInterval      = 30 * time.Second
	linesPerInterval = 10
)

// Stuck is a destination that takes no messages, or none above a size.
type Stuck struct {
	To    driver.Queue
	Cause error
	Since time.Time
}

// A destination is what the relay knows of one group of messages.
type destination struct {
	group driver.RowGroup

	pending int       // messages without a result
	swept   int       // those of them that a sweeper claimed
	heardAt time.Time // of the last confirm, or of the first message after a pause

	// quarantined says that the main sweeper passes over its rows.
	quarantined bool
	failing     bool      // whether the last result was a failure
	from        time.Time // when the last row that was claimed for it had been due
	// rechecks is how many more claims must find no backlog before it is given back.
	rechecks int

	cause           error // nil unless it is stuck
	since, failedAt time.Time
	loggedAt        time.Time
}

func (d *destination) stuck() bool {
	return d.cause != nil && (d.pending > 0 || time.Since(d.failedAt) < stuckFor)
}

// destinationKey tells the messages that are too large from the others for a queue.
type destinationKey struct {
	to       driver.Queue
	tooLarge bool
}

// destinations holds those that have messages under way, or are quarantined or stuck.
type destinations struct {
	logger *slog.Logger
	// ready has a token when a quarantined destination can take more rows, and wake when
	// the main sweeper has some.
	ready, wake chan struct{}

	mu    sync.Mutex
	known map[destinationKey]*destination
	// quarantined counts up to maxQuarantined.
	quarantined int
	// hasOutbox is set before the first message. Without an outbox, nothing would end a quarantine.
	hasOutbox bool
	// Lines in the log are counted from linesFrom.
	lines     int
	linesFrom time.Time
}

// An attempt is one message between its publish and its result.
type attempt struct {
	to    *destination
	swept bool
	// stuck and stalled say how the destination was at the start. A stalled one has
	// had messages for a while, and has confirmed none.
	stuck, stalled bool
}

func (ds *destinations) begin(m *driver.Message, swept bool) attempt {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	d := ds.of(m)
	a := attempt{to: d, swept: swept, stuck: d.stuck()}
	if !a.stuck && !d.quarantined {
		d.cause = nil // an old failure says nothing about this message
	}
	if d.pending++; d.pending == 1 {
		d.heardAt = time.Now()
	} else {
		a.stalled = time.Since(d.heardAt) > confirmTimeout
	}
	if swept {
		d.swept++
	}
	return a
}

// stuck reports whether m's destination is stuck.
func (ds *destinations) stuck(m *driver.Message) bool {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	d := ds.of(m)
	defer ds.forget(d)
	return d.stuck()
}

func (ds *destinations) of(m *driver.Message) *destination {
	if d := ds.known[destinationKey{m.To, true}]; d != nil && len(m.Body) >= d.group.MinSize {
		return d
	}
	return ds.get(destinationKey{to: m.To})
}

func (ds *destinations) get(key destinationKey) *destination {
	d := ds.known[key]
	if d == nil {
		d = &destination{group: driver.RowGroup{To: key.to}}
		ds.known[key] = d
	}
	return d
}

// isStuck reports whether a failure is the destination's or the message's own, and
// not one of the broker as a whole.
func isStuck(err error) bool {
	return errors.Is(err, driver.ErrRefused) || errors.Is(err, driver.ErrStuck)
}

// end records the result of an attempt.
func (ds *destinations) end(a attempt, err error) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	d := a.to
	defer ds.forget(d)
	if d.pending--; a.swept {
		d.swept--
	}
	if tooLarge, ok := errors.AsType[*driver.TooLargeError](err); ok {
		d = ds.get(destinationKey{d.group.To, true})
		d.group.MinSize = tooLarge.Limit + 1
	}
	d.failing = err != nil
	switch {
	case err == nil:
		d.heardAt = time.Now()
		ds.recover(d)
		if a.swept && d.quarantined && d.swept == 0 {
			signal(ds.ready)
		}
	case isStuck(err):
		ds.fail(d, err)
		ds.quarantine(d)
	case a.swept:
		ds.quarantine(d)
	}
}

func (ds *destinations) fail(d *destination, cause error) {
	now := time.Now()
	if d.cause == nil {
		d.since = now
	}
	d.cause, d.failedAt = cause, now
	if now.Sub(ds.linesFrom) >= logInterval {
		ds.lines, ds.linesFrom = 0, now
		for _, other := range ds.known { // nothing else comes back to those outside quarantine
			ds.forget(other)
		}
	}
	if now.Sub(d.loggedAt) >= logInterval && ds.lines < linesPerInterval {
		ds.lines++
		d.loggedAt = now
		ds.logger.Warn("destination is stuck", "destination", d.group.To.Name, "error", cause)
	}
}

func (ds *destinations) recover(d *destination) {
	if d.cause == nil {
		return
	}
	if !d.loggedAt.Before(d.since) {
		ds.logger.Info("destination takes messages again", "destination", d.group.To.Name)
	}
	d.cause, d.rechecks = nil, backlogRechecks
}

func (ds *destinations) quarantine(d *destination) {
	if ds.hasOutbox && !d.quarantined && ds.quarantined < maxQuarantined {
		d.quarantined, d.from = true, time.Time{}
		ds.quarantined++
	}
}

// forget drops a destination about which there is nothing to remember.
func (ds *destinations) forget(d *destination) {
	if d.pending == 0 && !d.quarantined && !d.stuck() {
		delete(ds.known, destinationKey{d.group.To, d.group.MinSize > 0})
	}
}

// quarantineSlow quarantines the destinations that have yet to confirm swept rows.
func (ds *destinations) quarantineSlow() {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	for _, d := range ds.known {
		if d.swept > 0 {
			ds.quarantine(d)
		}
	}
}

// quarantinedGroups returns the rows that are not the main sweeper's.
func (ds *destinations) quarantinedGroups() (groups []driver.RowGroup) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	for _, d := range ds.known {
		if d.quarantined {
			groups = append(groups, d.group)
		}
	}
	return groups
}

// idleQuarantined returns the quarantined groups that have no swept row under way,
// either the failing ones or the others. None of their rows is known to be due before from.
func (ds *destinations) idleQuarantined(failing bool) (groups []driver.RowGroup, from time.Time) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	for _, d := range ds.known {
		if d.quarantined && d.swept == 0 && d.failing == failing {
			if groups = append(groups, d.group); len(groups) == 1 || d.from.Before(from) {
				from = d.from
			}
		}
	}
	return groups, from
}

// passed records that the groups have no due rows before from.
func (ds *destinations) passed(groups []driver.RowGroup, from time.Time) {
	ds.each(groups, func(d *destination) { d.from, d.rechecks = from, backlogRechecks })
}

// release gives the groups back to the main sweeper, unless they are stuck or busy.
func (ds *destinations) release(groups []driver.RowGroup) {
	ds.each(groups, func(d *destination) {
		switch {
		case !d.quarantined || d.swept > 0 || d.stuck():
		case d.rechecks > 0:
			d.from = time.Time{}
			d.rechecks--
		default:
			d.quarantined, d.cause = false, nil
			ds.quarantined--
			ds.forget(d)
			signal(ds.wake)
		}
	})
}

func (ds *destinations) each(groups []driver.RowGroup, change func(*destination)) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	for _, group := range groups {
		if d := ds.known[destinationKey{group.To, group.MinSize > 0}]; d != nil {
			change(d)
		}
	}
}

// Stuck returns the destinations that this node finds stuck, the oldest first.
func (p *Publisher) Stuck() []Stuck {
	ds := p.destinations
	ds.mu.Lock()
	defer ds.mu.Unlock()
	var stuck []Stuck
	for _, d := range ds.known {
		if d.stuck() {
			stuck = append(stuck, Stuck{To: d.group.To, Cause: d.cause, Since: d.since})
		}
	}
	slices.SortFunc(stuck, func(a, b Stuck) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.To.Name, b.To.Name)) })
	return stuck
}

// signal leaves a token in a channel with a buffer of one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
