package rabbit

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// burstGap is shorter than any round trip. A message that follows another more
// closely is part of a burst, and goes to the lane to share a packet.
const burstGap = 20 * time.Microsecond

// A sharedChannel carries the messages of all lanes that need no confirms.
type sharedChannel struct {
	pool *channelPool

	mu        sync.Mutex // held while writing, since a close would split the frames
	channel   *sendChannel
	inlineAt  time.Time
	refusal   error
	refusedAt time.Time
}

func (s *sharedChannel) usable() bool {
	return s.channel != nil && !s.channel.IsClosed() && s.channel.raises == s.pool.sizes.raises()
}

// send writes o, on a new channel if need be.
func (s *sharedChannel) send(ctx context.Context, l *lane, o *outgoing) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.refusedAt) < refusalPause {
		return s.refusal
	}
	if !s.usable() {
		if s.channel, err = s.pool.open(ctx, s.channel, false); err != nil {
			s.channel = nil
			return err
		}
		go s.watch(s.channel)
	}
	return l.write(s.channel, o)
}

// watch tells lanes of their missing queues, and learns from the channel's end.
func (s *sharedChannel) watch(channel *sendChannel) {
	c := s.pool.conn
	for returned := range channel.returns {
		to := driver.Queue{Name: strings.TrimPrefix(returned.RoutingKey, c.prefix), Kind: driver.Transient}
		if l := c.publisher.lane(route{to: to}); l != nil {
			l.doubt()
		}
	}
	cause := channel.whyClosed()
	if _, tooLarge := s.pool.sizes.learn(cause); !tooLarge && refused(cause) { // as when the user may not publish
		s.mu.Lock()
		defer s.mu.Unlock()
		s.refusal, s.refusedAt = fmt.Errorf("%w: %w", driver.ErrRefused, cause), time.Now()
	}
}

// sendInline writes o on the caller's goroutine, if it would overtake nothing
// and wait for nothing. It reports whether it did.
func (l *lane) sendInline(o *outgoing) bool {
	p := l.publisher.pool.Load()
	if p == nil || o.size > socketBuffer || l.bytes.Load() > 0 || l.doubtedAt.Load() != nil {
		return false
	}
	s, socket := &p.shared, p.session.socket
	if !p.sizes.fits(len(o.message.Body)) || checkFrame(&o.message, p.session) != nil || !s.mu.TryLock() {
		return false
	}
	defer s.mu.Unlock()
	if !s.usable() || time.Since(s.inlineAt) < burstGap || socket.congestion() != nil || l.write(s.channel, o) != nil {
		return false
	}
	socket.flush() // or it would linger with the backlog of other lanes
	s.inlineAt = time.Now()
	l.used.Store(true)
	return true
}
