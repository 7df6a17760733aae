package rabbit

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/rabbit/internal/socket"
)

// burstGap is shorter than any round trip. A message that follows another more
// closely is part of a burst, and goes to the sender to share a packet.
const burstGap = 20 * time.Microsecond

// A sharedChannel carries the messages of all senders that need no confirms.
type sharedChannel struct {
	pool *channelPool

	mu       sync.Mutex // held while writing, since a close would split the frames
	channel  *sendChannel
	inlineAt time.Time
	refusal  recentRefusal
}

// send writes o, on a new channel if need be.
func (s *sharedChannel) send(ctx context.Context, from *sender, o *outgoing) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.refusal.err(); err != nil {
		return err
	}
	if !s.pool.usable(s.channel) {
		if s.channel, err = s.pool.open(ctx, s.channel, false); err != nil {
			return err
		}
		go s.watch(s.channel)
	}
	return from.write(s.channel, o)
}

// watch tells senders of their missing queues, and learns from the channel's end.
func (s *sharedChannel) watch(channel *sendChannel) {
	c := s.pool.conn
	for returned := range channel.returns {
		to := driver.Queue{Name: strings.TrimPrefix(returned.RoutingKey, c.prefix), Kind: driver.Transient}
		if from := c.publisher.sender(route{to: to}); from != nil {
			from.invalidate()
		}
	}
	cause := channel.whyClosed()
	if _, overLimit := s.pool.sizes.learn(cause); !overLimit && refused(cause) { // as when the user may not publish
		s.mu.Lock()
		defer s.mu.Unlock()
		s.refusal = newRefusal(cause)
	}
}

// sendInline writes o on the caller's goroutine, if it would overtake nothing
// and wait for nothing. It reports whether it did.
func (s *sender) sendInline(o *outgoing) bool {
	current, _ := s.publisher.link.state()
	if current == nil || o.size > socket.BufferSize || s.bytes.Load() > 0 || s.invalidAt.Load() != nil {
		return false
	}
	p, shared := current.pool, &current.pool.shared
	if !p.sizes.fits(len(o.message.Body)) || checkFrame(&o.message, current) != nil || !shared.mu.TryLock() {
		return false
	}
	defer shared.mu.Unlock()
	if !p.usable(shared.channel) || time.Since(shared.inlineAt) < burstGap || current.socket.Congestion() != nil || s.write(shared.channel, o) != nil {
		return false
	}
	current.socket.Flush() // or it would linger with the backlog of other senders
	shared.inlineAt = time.Now()
	s.used.Store(true)
	return true
}
