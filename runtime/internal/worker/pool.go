// Package worker takes a stage's messages from its queues and hands them to its
// workers. It decides how many to fetch and which goes first, and it can be paused
// and resized. It knows only deliveries, and never looks inside one.
package worker

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// batchBytes keeps a transaction of large messages from growing without bound.
	batchBytes = 1 << 20
	// arrivalBuffer lets a burst of deliveries be taken in with one wake-up.
	arrivalBuffer = 16
)

// Config describes a pool.
type Config struct {
	// Stage is for errors.
	Stage  string
	Queues []Queue
	// Concurrency is the number of workers, until Resize.
	Concurrency int
	// Batch is the most deliveries that one call of Handle gets.
	Batch int
	// Budget is shared by the pools of a node.
	Budget *Budget
	// Handle gets one delivery, or several that were already waiting. It must call
	// Ack or GiveBack on each, now or later. Its context ends when the pool is paused
	// or stopped, and it should then give back what it has not begun.
	Handle func(context.Context, []driver.Delivery)
}

// A Queue is one of the places that a pool takes messages from.
type Queue struct {
	// Source is without Prefetch and Paused, which the pool sets.
	driver.Source
	// Urgent messages go before the others.
	Urgent bool
}

// Status is what a pool is doing.
type Status struct {
	Concurrency int
	Paused      bool
	// Busy counts the workers that have a message, and Waiting the messages that
	// have been fetched and not yet begun.
	Busy, Waiting int
}

// A Pool is the consumers and the workers of one stage. Call Open, Start and Close
// in that order, and the other methods at any time.
type Pool struct {
	config   Config
	arrivals chan driver.Delivery
	closing  chan struct{}
	receiver sync.WaitGroup
	waiting  atomic.Int32

	mu sync.Mutex
	// wake is signalled for a message, and broadcast when workers may have to leave.
	wake  sync.Cond
	feeds []*feed
	// These are the feeds that were served last, so that equals take turns.
	turn, urgentTurn int
	// perMessage is how long a message has lately taken, or 0 before the first.
	perMessage time.Duration
	// reviewing says that a call of review is on its way.
	reviewing bool

	size, workers, busy int
	paused, clustered   bool
	pausedAt            time.Time
	// life and group are nil until Start.
	life  context.Context
	group *sync.WaitGroup
	// running ends at a pause, and with life.
	running    context.Context
	endRunning context.CancelFunc
}

// New returns a pool that does nothing until Open and Start.
func New(config Config) *Pool {
	p := &Pool{config: config, size: config.Concurrency, arrivals: make(chan driver.Delivery, arrivalBuffer), closing: make(chan struct{})}
	p.wake.L = &p.mu
	for _, q := range config.Queues {
		p.feeds = append(p.feeds, &feed{Queue: q})
	}
	return p
}

// Open declares the queues side by side and, unless the pool is paused, begins to fetch.
func (p *Pool) Open(ctx context.Context, conn driver.Conn) error {
	group, ctx := errgroup.WithContext(ctx)
	p.mu.Lock()
	p.clustered = conn.Clustered()
	for _, f := range p.feeds {
		source := f.Source
		source.Prefetch, source.Paused = p.wanted(f), p.paused
		group.Go(func() error {
			consumer, err := conn.Consume(ctx, source, p.arrivals)
			p.mu.Lock()
			defer p.mu.Unlock()
			if err != nil {
				return fmt.Errorf("stage %s: %w", p.config.Stage, err)
			}
			f.consumer = consumer
			if !source.Paused {
				f.prefetch = source.Prefetch
			}
			return nil
		})
	}
	p.mu.Unlock()
	return group.Wait()
}

// Start runs the workers in group, until ctx ends.
func (p *Pool) Start(ctx context.Context, group *sync.WaitGroup) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.life, p.group = ctx, group
	p.running, p.endRunning = context.WithCancel(ctx)
	p.receiver.Go(p.receive)
	p.apply()
}

// Close stops fetching, and gives back what has not begun. The context of Start must
// have ended.
func (p *Pool) Close() {
	for _, f := range p.feeds {
		if f.consumer != nil {
			f.consumer.Cancel()
		}
	}
	close(p.closing)
	p.receiver.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.feeds {
		p.giveBack(f, 0)
	}
	for len(p.arrivals) > 0 {
		(<-p.arrivals).GiveBack()
	}
	p.wake.Broadcast()
}

// Status does no I/O.
func (p *Pool) Status() Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Status{Concurrency: p.size, Paused: p.paused, Busy: p.busy, Waiting: p.Waiting()}
}

// Waiting counts the messages that have been fetched and not yet begun.
func (p *Pool) Waiting() int { return int(p.waiting.Load()) }

// SetPaused pauses or resumes the pool. A paused one gives back what is waiting, and
// fetches no more. Its workers finish what they have.
func (p *Pool) SetPaused(paused bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if paused && !p.paused {
		p.pausedAt = time.Now()
	}
	p.paused = paused
	p.apply()
}

// Resize sets the number of workers. Those who are too many finish what they have.
func (p *Pool) Resize(size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.size = size
	p.apply()
}

// stopped reports whether the workers have yet to start, or have been told to stop.
func (p *Pool) stopped() bool { return p.life == nil || p.life.Err() != nil }

// apply brings the consumers and the workers into line with size and paused.
func (p *Pool) apply() {
	if p.stopped() {
		return
	}
	p.wake.Broadcast()
	if p.paused {
		p.letGo()
		return
	}
	if p.running.Err() != nil {
		p.running, p.endRunning = context.WithCancel(p.life)
	}
	for ; p.workers < p.size; p.workers++ {
		p.group.Go(p.work)
	}
	p.refill()
}

// letGo has a paused pool give back what it has not begun. A feed that keeps order
// waits until nothing is in transit, since that could overtake what is going back.
func (p *Pool) letGo() {
	holding := false
	for _, f := range p.feeds {
		if p.keepsOrder(f) && f.prefetch > 0 && time.Since(p.pausedAt) < maxWait {
			holding = true
			continue
		}
		f.halt()
		p.giveBack(f, 0)
		f.emptiedAt = time.Now()
	}
	if holding {
		p.scheduleReview()
	} else {
		p.endRunning()
	}
}

func (p *Pool) receive() {
	for {
		select {
		case d := <-p.arrivals:
			p.mu.Lock()
			p.accept(d)
			p.mu.Unlock()
		case <-p.closing:
			return
		}
	}
}

func (p *Pool) work() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.paused && !p.stopped() && p.workers <= p.size {
		p.refill() // while this worker counts as free, or a busy feed would starve a halted one
		f := p.nextFeed()
		if f == nil {
			p.wake.Wait()
			continue
		}
		batch, window, current := p.takeBatch(f)
		ctx := p.running
		p.busy++
		p.refill()
		p.mu.Unlock()

		began := time.Now()
		p.config.Handle(ctx, batch)
		took := time.Since(began)

		p.mu.Lock()
		p.busy--
		if !batch[0].Lost() || took > p.perMessage { // one that was lost in waiting is only skipped
			p.measure(took / time.Duration(len(batch)))
		}
		if f.window == window {
			f.held -= current
		}
	}
	p.workers--
	if !p.paused && !p.stopped() {
		p.refill()
		p.wake.Signal() // in case this worker was woken for a message
	}
}

// nextFeed returns the feed whose message goes next, or nil if none is waiting.
func (p *Pool) nextFeed() *feed {
	for _, urgent := range [...]bool{true, false} {
		turn := &p.turn
		if urgent {
			turn = &p.urgentTurn
		}
		for range p.feeds {
			*turn = (*turn + 1) % len(p.feeds)
			if f := p.feeds[*turn]; f.Urgent == urgent && len(f.waiting) > 0 {
				return f
			}
		}
	}
	return nil
}

// takeBatch returns a feed's first delivery and those that are waiting behind it, and
// how many of them came under its present window.
func (p *Pool) takeBatch(f *feed) (batch []driver.Delivery, window, current int) {
	for size := 0; len(f.waiting) > 0 && len(batch) < p.config.Batch && size < batchBytes; {
		w := p.pop(f)
		batch, size = append(batch, w.Delivery), size+len(w.Body)
		if w.window == f.window {
			current++
		}
	}
	return batch, f.window, current
}
