package rabbit

import (
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// lockQueue is the kind of the queue that stands for a lock.
	lockQueue driver.QueueKind = 255
	// publishExchange is the kind of the exchange to which events are published.
	publishExchange driver.QueueKind = 254
)

// A route picks a message's sender.
type route struct {
	to    driver.Queue
	delay time.Duration
	// confirmed says that a publish waits for the broker's answer.
	confirmed bool
}

func routeOf(m *driver.Message) route {
	if m.To.Kind == driver.Private {
		return route{to: m.To, confirmed: m.TimeToLive <= 0}
	}
	// A delayed message is in no hurry.
	return route{to: m.To, delay: max(m.Delay, 0), confirmed: m.Delay > 0 || m.To.Kind != driver.Transient}
}

// mandatory reports whether the sender must hear of a missing queue.
func (r route) mandatory() bool {
	return r.to.Kind != driver.Private && r.to.Kind != driver.Topic
}

// target returns what must be ready before publishing, and the exchange to use.
func (r route) target(prefix string) (layouts []layout, exchange string) {
	switch r.to.Kind {
	case driver.Private, lockQueue:
		return nil, ""
	case driver.Topic:
		layouts = []layout{publishLayout(prefix)}
	default:
		layouts = append([]layout{queueLayout(prefix, r.to)}, delayLayouts(prefix, r.delay)...)
	}
	if !r.confirmed {
		return layouts, "" // the default exchange is the quickest
	}
	return layouts, layouts[len(layouts)-1].exchange
}
