package nats

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	natsio "github.com/nats-io/nats.go"

	"github.com/matsgen/matsgen/runtime/internal/serial"
)

// leaseTime is how long after a node's death its messages are delivered again.
const leaseTime = 10 * time.Second

// The answers to a delivery.
const (
	ack      = "+ACK"
	nak      = "-NAK"
	progress = "+WPI"
)

func nakUntil(due time.Time) string {
	return fmt.Sprintf(`%s {"delay":%d}`, nak, max(time.Until(due), 1))
}

// A writer writes in order for those who must not block, since the library does when the socket is full.
type writer struct {
	nc    *natsio.Conn
	queue serial.Queue
}

// write may get lost. A message is then delivered again, and a request is overdue.
func (w *writer) write(subject, replyTo, text string) {
	w.queue.Add(math.MaxInt, func() { _ = w.nc.PublishMsg(&natsio.Msg{Subject: subject, Reply: replyTo, Data: []byte(text)}) })
}

// flush reports whether the server has all that was written.
func (w *writer) flush(ctx context.Context) bool {
	flushed := make(chan error, 1)
	w.queue.Add(math.MaxInt, func() { flushed <- w.nc.FlushWithContext(ctx) })
	return <-flushed == nil
}

// A lease is a delivery that has not been answered.
type lease struct {
	msg *natsio.Msg
	// seq is the message's place in its stream, and returns is as in a Delivery.
	seq     uint64
	returns int
	// round is that of the window in which it came.
	round   int
	renewed time.Time
	dropped bool
	// begun says that it may have been run, so that its return must count.
	begun atomic.Bool
}

func (l *lease) lost(now time.Time) bool { return l.dropped || now.Sub(l.renewed) > leaseTime }

// leases are a set of them.
type leases map[*lease]struct{}

// inOrder matters since the server delivers messages again in the order that they return or run out.
func (ls leases) inOrder() []*lease {
	return slices.SortedFunc(maps.Keys(ls), func(a, b *lease) int { return cmp.Compare(a.seq, b.seq) })
}

// due reports whether any is old enough to renew.
func (ls leases) due(now time.Time) bool {
	for l := range ls {
		if now.Sub(l.renewed) > leaseTime/4 {
			return true
		}
	}
	return false
}
