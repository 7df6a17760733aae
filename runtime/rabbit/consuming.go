package rabbit

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
)

// queuesPerLock is how many channels are set aside for the sources of one lock.
const queuesPerLock = 4

// consumingLinks spreads consumers over as many connections as channel_max calls
// for. Consumers do not share channels, because the broker closes a whole channel
// over one message that takes too long, or one queue that it cannot reach.
type consumingLinks struct {
	conn    *conn
	first   *link
	another func() *link
	// placing is held while a link is chosen, which may take a dial.
	placing *semaphore.Weighted
	// transientSetups leave others room while they hang on a member that is down.
	transientSetups *semaphore.Weighted

	mu    sync.Mutex
	links []*link
	taken map[*link]int
	// byLock keeps a lock and its consumers on one connection, so that they end together.
	byLock map[string]*link
}

func newConsumingLinks(conn *conn, first *link, another func() *link) *consumingLinks {
	return &consumingLinks{
		conn: conn, first: first, another: another,
		placing: semaphore.NewWeighted(1), transientSetups: semaphore.NewWeighted(parallelSetups / 2),
		links: []*link{first}, taken: map[*link]int{}, byLock: map[string]*link{},
	}
}

// place makes one attempt to find a link with a channel for a consumer.
func (c *consumingLinks) place(ctx context.Context, lock string) (*link, error) {
	if err := c.placing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.placing.Release(1)
	s, err := c.first.await(ctx)
	if err != nil {
		return nil, err
	}
	for {
		if l := c.take(lock, s.consumerChannels()); l != nil {
			return l, nil
		}
		l := c.another()
		if err := l.connect(ctx); err != nil {
			return nil, err
		}
		c.mu.Lock()
		c.links = append(c.links, l)
		c.mu.Unlock()
		if !c.conn.spawn(l.supervise) {
			l.ifUp((*session).close)
			return nil, errClosed
		}
	}
}

// take returns nil if every link is full.
func (c *consumingLinks) take(lock string, room int) *link {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.byLock[lock]; l != nil {
		return l
	}
	needed := 1
	if lock != "" {
		needed = min(queuesPerLock, room)
	}
	for _, l := range c.links {
		if c.taken[l]+needed <= room {
			c.taken[l] += needed
			if lock != "" {
				c.byLock[lock] = l
			}
			return l
		}
	}
	return nil
}

// leave undoes place. A lock keeps its channels, since it is held until Close.
func (c *consumingLinks) leave(l *link, lock string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if lock == "" {
		c.taken[l]--
	}
}

func (c *consumingLinks) all() []*link {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.links)
}

// err returns why one of the connections is down, or nil.
func (c *consumingLinks) err() error {
	for _, l := range c.all() {
		if err := l.tracker.Err(); err != nil {
			return err
		}
	}
	return nil
}

// each calls use side by side for the connections that are up.
func (c *consumingLinks) each(use func(*session)) {
	var group sync.WaitGroup
	for _, l := range c.all() {
		group.Go(func() { l.ifUp(use) })
	}
	group.Wait()
}
