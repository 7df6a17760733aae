package rabbit

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/matsgen/matsgen/runtime/driver"
)

// queuesPerLock is how many channels are set aside for the sources of one lock.
const queuesPerLock = 4

// A receiver is the consuming side of a conn. It spreads consumers over as many
// connections as channel_max calls for, and holds what they share. Consumers do not
// share channels, because the broker closes a whole channel over one message that
// takes too long, or one queue that it cannot reach.
type receiver struct {
	conn       *conn
	dial       func(context.Context) (*session, error)
	acker      *acker
	locks      sync.Map     // of *lock, by name
	givingBack atomic.Int64 // cancelled consumers with messages in transit, and unsent copies
	// transientFailures are of transient queues that are out of reach, which leaves the node healthy.
	transientFailures *failures
	// transientSetups leave others room while they hang on a member that is down.
	transientSetups *semaphore.Weighted
	// placing is held while a link is chosen, which may take a dial.
	placing *semaphore.Weighted

	mu    sync.Mutex
	links []*link // the first also declares
	taken map[*link]int
	// byLock keeps a lock and its consumers on one connection, so that they end together.
	byLock map[string]*link
}

func newReceiver(c *conn, b *Broker, client driver.Client) *receiver {
	r := &receiver{
		conn: c, acker: newAcker(),
		transientFailures: newFailures(client.Logger, "rabbitmq non-persistent queue"),
		transientSetups:   semaphore.NewWeighted(parallelSetups / 2),
		placing:           semaphore.NewWeighted(1), taken: map[*link]int{}, byLock: map[string]*link{},
	}
	r.dial = func(ctx context.Context) (*session, error) {
		return b.dial(ctx, client.Name+" (consuming)", r.acker.sending.Load)
	}
	r.links = []*link{newLink(client.Logger, "rabbitmq consuming", r.dial)}
	return r
}

// place makes one attempt to find a link with a channel for a consumer.
func (r *receiver) place(ctx context.Context, lock string) (*link, error) {
	if err := r.placing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer r.placing.Release(1)
	s, err := r.conn.consuming.await(ctx)
	if err != nil {
		return nil, err
	}
	for {
		if l := r.take(lock, s.consumerChannels()); l != nil {
			return l, nil
		}
		l := newLink(slog.New(slog.DiscardHandler), "", r.dial) // its consumers log its outages
		if err := l.connect(ctx); err != nil {
			return nil, err
		}
		r.mu.Lock()
		r.links = append(r.links, l)
		r.mu.Unlock()
		if !r.conn.spawn(l.supervise) {
			l.ifUp((*session).close)
			return nil, errClosed
		}
	}
}

// take returns nil if every link is full.
func (r *receiver) take(lock string, room int) *link {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l := r.byLock[lock]; l != nil {
		return l
	}
	needed := 1
	if lock != "" {
		needed = min(queuesPerLock, room)
	}
	for _, l := range r.links {
		if r.taken[l]+needed <= room {
			r.taken[l] += needed
			if lock != "" {
				r.byLock[lock] = l
			}
			return l
		}
	}
	return nil
}

// leave undoes place. A lock keeps its channels, since it is held until Close.
func (r *receiver) leave(l *link, lock string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if lock == "" {
		r.taken[l]--
	}
}

func (r *receiver) all() []*link {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.links)
}

// err returns why one of the connections is down, or nil.
func (r *receiver) err() error {
	for _, l := range r.all() {
		if err := l.tracker.Err(); err != nil {
			return err
		}
	}
	return nil
}

// each calls use side by side for the connections that are up.
func (r *receiver) each(use func(*session)) {
	var group sync.WaitGroup
	for _, l := range r.all() {
		group.Go(func() { l.ifUp(use) })
	}
	group.Wait()
}

// close sends the last acknowledgements, and deletes the private queues before it
// disconnects. The consumers have stopped by then.
func (r *receiver) close(ctx context.Context) {
	if ctx.Err() != nil {
		r.each((*session).abort)
	}
	r.acker.flush()
	r.conn.consuming.ifUp(func(s *session) { r.conn.topology.deletePrivate(ctx, s) })
	r.each((*session).close)
}
