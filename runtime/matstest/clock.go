package matstest

import (
	"slices"
	"sync"
	"time"
)

// clock is a driver.Clock that stands still until it is moved.
type clock struct {
	mu     sync.Mutex
	now    time.Time
	alarms []*alarm // earliest first
}

type alarm struct {
	at   time.Time
	ring func()
}

func (c *clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

func (c *clock) At(t time.Time, ring func()) (cancel func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := &alarm{t, ring}
	c.alarms = append(c.alarms, a)
	slices.SortStableFunc(c.alarms, func(a, b *alarm) int { return a.at.Compare(b.at) })
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.alarms = slices.DeleteFunc(c.alarms, func(other *alarm) bool { return other == a })
	}
}

// stepTowards moves to t, or to the first alarm if that comes sooner.
func (c *clock) stepTowards(t time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.alarms) > 0 && c.alarms[0].at.Before(t) {
		t = c.alarms[0].at
	}
	if t.After(c.now) {
		c.now = t.In(c.now.Location())
	}
}

// ringDue runs the alarms that are due, in order and to their end.
func (c *clock) ringDue() {
	for a := c.takeDue(); a != nil; a = c.takeDue() {
		a.ring()
	}
}

func (c *clock) takeDue() *alarm {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.alarms) == 0 || c.alarms[0].at.After(c.now) {
		return nil
	}
	first := c.alarms[0]
	c.alarms = c.alarms[1:]
	return first
}
