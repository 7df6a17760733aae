package rabbit

import (
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// burstGap is shorter than any round trip. A message that follows another more
// closely is part of a burst, and goes to the lane to share a packet.
const burstGap = 20 * time.Microsecond

// A shortcut lends a lane's channel to the callers of Publish, which spares a
// message that needs no confirm the wait for another goroutine.
type shortcut struct {
	mu      sync.Mutex // held while writing, since a close would split the frames
	channel *amqp.Channel
	socket  *socket
	usedAt  time.Time
}

// lend opens the shortcut or, with nil, closes it.
func (s *shortcut) lend(channel *amqp.Channel, socket *socket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.channel, s.socket = channel, socket
}

func (s *shortcut) usedWithin(d time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.usedAt) < d
}

// sendInline writes o on the caller's goroutine, if it would overtake nothing
// and wait for nothing. It reports whether it did.
func (l *lane) sendInline(o *outgoing) bool {
	s := &l.shortcut
	if o.size > socketBuffer || l.bytes.Load() > 0 || !s.mu.TryLock() {
		return false
	}
	defer s.mu.Unlock()
	if s.channel == nil || time.Since(s.usedAt) < burstGap || s.socket.congestion() != nil || l.write(s.channel, o) != nil {
		return false
	}
	s.socket.flush() // or it would linger with the backlog of other lanes
	s.usedAt = time.Now()
	return true
}
