// Package worker takes a stage's messages from its queues and hands them to its
// workers. It decides how many to fetch and which goes first, and it can be paused
// and resized. It knows only deliveries, and never looks inside one.
//
// A [Pool] runs the workers. It has a buffer for each queue, which sets that queue's
// prefetch by the workers' load, and a scheduler, which picks among the buffers.
package worker

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	reviewInterval = 500 * time.Millisecond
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
	// MayBatch, if set, says whether a worker should take more than one now. It must not block.
	MayBatch func() bool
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
	// TakesOffers says that its messages may also come through [Pool.Offer]. It must have no Lock.
	TakesOffers bool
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
	// stopReceiving ends the reading of arrivals, and waits for that.
	stopReceiving func()

	mu sync.Mutex
	// wake is signalled for a message, and broadcast when workers may have to leave.
	wake      sync.Cond
	load      load
	scheduler scheduler
	// workers counts goroutines. There are more of them than the concurrency once some have yielded.
	workers, yielded int
	// rejoining counts those that wait in Rejoin, and freed is broadcast for them.
	rejoining int
	freed     sync.Cond
	suspended Suspension
	// pausedAt is zero unless the pool is suspended, for whatever reason.
	pausedAt time.Time
	// reviewing says that a call of review is on its way.
	reviewing bool

	// life and group are nil until Start.
	life  context.Context
	group *sync.WaitGroup
	// running ends at a pause, and with life.
	running    context.Context
	endRunning context.CancelFunc
}

// New returns a pool that does nothing until Open and Start.
func New(config Config) *Pool {
	p := &Pool{config: config, arrivals: make(chan driver.Delivery, arrivalBuffer), stopReceiving: func() {}}
	p.wake.L, p.freed.L, p.load = &p.mu, &p.mu, load{concurrency: config.Concurrency, batch: config.Batch}
	for _, q := range config.Queues {
		p.scheduler.buffers = append(p.scheduler.buffers, &buffer{Queue: q, load: &p.load, budget: config.Budget, window: &window{}})
		if q.TakesOffers {
			p.scheduler.buffers = append(p.scheduler.buffers, &buffer{Queue: q, load: &p.load, budget: config.Budget, window: &window{}, offered: true})
		}
	}
	return p
}

// Open declares the queues side by side and, unless the pool is paused, begins to fetch.
func (p *Pool) Open(ctx context.Context, conn driver.Conn) error {
	group, ctx := errgroup.WithContext(ctx)
	p.mu.Lock()
	for _, b := range p.scheduler.buffers {
		if b.offered {
			continue
		}
		source := b.Source
		b.fixed = conn.Capabilities().FixedPrefetch && source.Queue.Kind == driver.Durable
		source.Prefetch, source.Paused = b.wanted(), p.paused()
		group.Go(func() error {
			consumer, err := conn.Consume(ctx, source, p.arrivals)
			if err != nil {
				return fmt.Errorf("stage %s: %w", p.config.Stage, err)
			}
			p.mu.Lock()
			defer p.mu.Unlock()
			b.consumer = consumer
			if !source.Paused {
				b.window.prefetch = source.Prefetch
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
	stop := make(chan struct{})
	p.stopReceiving = func() { stop <- struct{}{} }
	go p.receive(stop)
	p.apply()
}

// Close stops fetching, and gives back what has not begun. The context of Start must
// have ended.
func (p *Pool) Close() {
	for _, b := range p.scheduler.buffers {
		if b.consumer != nil {
			b.consumer.Cancel()
		}
	}
	p.stopReceiving()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range p.scheduler.buffers {
		b.giveBack(0)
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
	return Status{Concurrency: p.load.concurrency, Paused: p.suspended&Paused != 0, Busy: p.load.busy, Waiting: p.scheduler.waiting()}
}

// Waiting counts the messages that have been fetched and not yet begun.
func (p *Pool) Waiting() int { return p.Status().Waiting }

// SetPaused pauses or resumes the pool.
func (p *Pool) SetPaused(paused bool) { p.SetSuspended(Paused, paused) }

// Resize sets the number of workers. Those who are too many finish what they have.
func (p *Pool) Resize(size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.load.concurrency = size
	p.freed.Broadcast()
	p.apply()
}

func (p *Pool) paused() bool { return !p.pausedAt.IsZero() }

// stopped reports whether the workers have yet to start, or have been told to stop.
func (p *Pool) stopped() bool { return p.life == nil || p.life.Err() != nil }

func (p *Pool) active() bool { return !p.paused() && !p.stopped() }

// apply brings the consumers and the workers into line with the concurrency and the pause.
func (p *Pool) apply() {
	if p.stopped() {
		return
	}
	p.wake.Broadcast()
	if p.paused() {
		p.emptyBuffers()
		return
	}
	if p.running.Err() != nil {
		p.running, p.endRunning = context.WithCancel(p.life)
	}
	for ; p.workers < p.load.concurrency; p.workers++ {
		p.group.Go(p.work)
	}
	p.scheduler.refill()
}

// emptyBuffers has a paused pool give back what it has not begun. A buffer that keeps
// order waits until nothing is in transit, since that could overtake what is going back.
func (p *Pool) emptyBuffers() {
	holding := false
	for _, b := range p.scheduler.buffers {
		if b.keepsOrder() && b.fetching() && time.Since(p.pausedAt) < maxWait {
			holding = true
			continue
		}
		b.stopFetching()
		b.giveBack(0)
		b.emptiedAt = time.Now()
	}
	if holding {
		p.scheduleReview()
	} else {
		p.endRunning()
	}
}

func (p *Pool) scheduleReview() {
	if !p.reviewing {
		p.reviewing = true
		time.AfterFunc(reviewInterval, p.review)
	}
}

// review looks at the buffers now and then, for as long as messages wait in them.
func (p *Pool) review() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reviewing = false
	if !p.active() {
		p.apply()
		return
	}
	for _, b := range p.scheduler.buffers {
		if len(b.waiting) > 0 && !b.keepsWindow() {
			b.trim()
			p.scheduleReview()
		}
	}
}

func (p *Pool) receive(stop <-chan struct{}) {
	for {
		select {
		case d := <-p.arrivals:
			p.mu.Lock()
			if b := p.scheduler.add(d, p.paused()); b != nil {
				p.wake.Signal()
				p.scheduleReview()
				if b.window.held >= b.window.prefetch && p.active() {
					b.widen()
				}
			}
			p.mu.Unlock()
		case <-stop:
			return
		}
	}
}

// work is one worker.
func (p *Pool) work() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.active() && p.workers <= 2*p.load.concurrency {
		p.scheduler.refill() // while this worker counts as free, or a busy buffer would starve a stopped one
		var b *buffer
		if p.load.freeWorkers() > p.rejoining {
			b = p.scheduler.next()
		}
		if b == nil {
			p.wake.Wait()
			continue
		}
		most := p.load.batch
		if p.config.MayBatch != nil && !p.config.MayBatch() {
			most = 1
		}
		batch, current := b.take(most)
		ctx, window := p.running, b.window
		p.load.busy++
		p.scheduler.refill()
		p.mu.Unlock()

		began := time.Now()
		p.config.Handle(ctx, batch)
		took := time.Since(began)

		p.mu.Lock()
		p.freeWorker()
		window.held -= current
		if !batch[0].Lost() || took > p.load.perMessage { // one that was lost in waiting is only skipped
			p.load.measure(took / time.Duration(len(batch)))
		}
	}
	p.workers--
	if p.active() {
		p.scheduler.refill()
		p.wake.Signal() // in case this worker was woken for a message
	}
}
