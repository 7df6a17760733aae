// Package worker takes a stage's messages from its queues and hands them to its
// workers. It decides how many to fetch and which goes first, and it can be paused
// and resized. It knows only deliveries, and never looks inside one.
package worker

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
)

// batchBytes keeps a transaction of large messages from growing without bound.
const batchBytes = 1 << 20

// Config describes a pool.
type Config struct {
	Queues []Queue
	// Concurrency is the number of workers, until Resize.
	Concurrency int
	// Batch is the most deliveries that one call of Handle gets.
	Batch int
	// Handle gets one delivery, or several that were already waiting. It must call
	// Ack or GiveBack on each, now or later. Its context ends when the pool is paused
	// or stopped, and it should then give back what it has not begun.
	Handle func(context.Context, []driver.Delivery)
}

// A Queue is one of the places that a pool takes messages from.
type Queue struct {
	// Source is without Prefetch, which the pool sets.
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

// A Pool is the consumers and the workers of one stage.
type Pool struct {
	config Config
	// One lane for each kind of flow, so that none waits behind another's backlog.
	ordinary, urgent, transient chan driver.Delivery
	busy                        atomic.Int32

	// changing is held while the consumers change.
	changing  sync.Mutex
	conn      driver.Conn
	consumers []driver.Consumer
	// fetchingFor is the concurrency that their prefetch was set for.
	fetchingFor int

	mu      sync.Mutex
	life    context.Context
	group   *sync.WaitGroup
	size    int
	paused  bool
	workers int
	// running ends at a pause, and generation also when the size changes.
	running, generation span
}

type span struct {
	context.Context
	end context.CancelFunc
}

func newSpan(parent context.Context) span {
	ctx, end := context.WithCancel(parent)
	return span{ctx, end}
}

// New returns a pool that does nothing until Open and Start.
func New(config Config) *Pool {
	p := &Pool{config: config, size: config.Concurrency}
	lane := func() chan driver.Delivery { return make(chan driver.Delivery, p.prefetch(p.size)) }
	p.ordinary, p.urgent, p.transient = lane(), lane(), lane()
	return p
}

// Open declares the queues and begins to fetch.
func (p *Pool) Open(ctx context.Context, conn driver.Conn) error {
	p.changing.Lock()
	defer p.changing.Unlock()
	p.conn = conn
	return p.subscribe(ctx, p.config.Concurrency)
}

// Start runs the workers in group, until ctx ends.
func (p *Pool) Start(ctx context.Context, group *sync.WaitGroup) {
	p.life, p.group = ctx, group
	p.setWorkers(p.config.Concurrency, false)
}

// Close stops fetching.
func (p *Pool) Close() {
	p.changing.Lock()
	defer p.changing.Unlock()
	cancelAll(p.consumers)
}

// Status does no I/O.
func (p *Pool) Status() Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Status{Concurrency: p.size, Paused: p.paused, Busy: int(p.busy.Load()), Waiting: p.Waiting()}
}

// Waiting counts the messages that have been fetched and not yet begun.
func (p *Pool) Waiting() int { return len(p.ordinary) + len(p.urgent) + len(p.transient) }

// Pause gives back what is waiting, and fetches no more. Workers finish what they have.
func (p *Pool) Pause(ctx context.Context) error {
	return p.change(ctx, func(now Status) error {
		p.setWorkers(now.Concurrency, true)
		cancelAll(p.consumers)
		p.consumers = nil
		p.giveBack()
		return nil
	})
}

// Resume ends a pause.
func (p *Pool) Resume(ctx context.Context) error {
	return p.change(ctx, func(now Status) error {
		if !now.Paused {
			return nil
		}
		if err := p.subscribe(ctx, now.Concurrency); err != nil {
			p.giveBack()
			return err
		}
		p.setWorkers(now.Concurrency, false)
		return nil
	})
}

// Resize sets the number of workers. Those who are too many finish what they have.
func (p *Pool) Resize(ctx context.Context, size int) error {
	return p.change(ctx, func(now Status) error {
		// New consumers cost a redelivery of what is in transit, so the old ones stay
		// unless they would starve the workers, or fetch far more than they can handle.
		if !now.Paused && (size > 2*p.fetchingFor || 8*size < p.fetchingFor) {
			if err := p.subscribe(ctx, size); err != nil {
				return err
			}
		}
		p.setWorkers(size, now.Paused)
		return nil
	})
}

func (p *Pool) change(ctx context.Context, apply func(Status) error) error {
	p.changing.Lock()
	defer p.changing.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := p.life.Err(); err != nil {
		return err
	}
	return apply(p.Status())
}

// prefetch covers the messages being handled, those that await the broker's
// confirmation of what they sent, and enough in hand to keep the workers busy.
func (p *Pool) prefetch(concurrency int) int {
	return min(max(16, 4*p.config.Batch)*concurrency, math.MaxUint16)
}

func (p *Pool) laneOf(q Queue) chan driver.Delivery {
	switch {
	case q.Urgent:
		return p.urgent
	case q.Queue.Kind == driver.Transient:
		return p.transient
	}
	return p.ordinary
}

// subscribe opens the queues side by side. If all open, the new consumers replace
// those that the pool had.
func (p *Pool) subscribe(ctx context.Context, concurrency int) error {
	opened := make([]driver.Consumer, len(p.config.Queues))
	group, ctx := errgroup.WithContext(ctx)
	for i, q := range p.config.Queues {
		q.Prefetch = p.prefetch(concurrency)
		group.Go(func() error {
			consumer, err := p.conn.Consume(ctx, q.Source, p.laneOf(q))
			if err != nil {
				return fmt.Errorf("stage %s: %w", p.config.Queues[0].Queue.Name, err)
			}
			opened[i] = consumer
			return nil
		})
	}
	err := group.Wait()
	if err == nil {
		opened, p.consumers, p.fetchingFor = p.consumers, opened, concurrency
	}
	cancelAll(opened)
	return err
}

func cancelAll(consumers []driver.Consumer) {
	for _, consumer := range consumers {
		if consumer != nil {
			consumer.Cancel()
		}
	}
}

func (p *Pool) giveBack() {
	for {
		select {
		case d := <-p.urgent:
			d.GiveBack()
		case d := <-p.ordinary:
			d.GiveBack()
		case d := <-p.transient:
			d.GiveBack()
		default:
			return
		}
	}
}

func (p *Pool) setWorkers(size int, paused bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running.Context == nil || p.paused && !paused {
		p.running = newSpan(p.life)
	} else {
		p.generation.end()
	}
	if paused {
		p.running.end()
	}
	p.size, p.paused, p.generation = size, paused, newSpan(p.running)
	for ; p.workers < size && !paused; p.workers++ {
		p.group.Go(func() {
			for ctx, over := p.nextGeneration(); ctx != nil; ctx, over = p.nextGeneration() {
				p.work(ctx, over)
			}
		})
	}
}

// nextGeneration returns nil if the worker is to leave.
func (p *Pool) nextGeneration() (running, generation context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.workers > p.size || p.generation.Err() != nil {
		p.workers--
		return nil, nil
	}
	return p.running, p.generation
}

func (p *Pool) work(running, generation context.Context) {
	for generation.Err() == nil {
		var first driver.Delivery
		rest := p.urgent
		select {
		case first = <-rest:
		default:
			select {
			case first = <-rest:
			case first = <-p.ordinary:
				rest = p.ordinary
			case first = <-p.transient:
				rest = p.transient
			case <-generation.Done():
				return
			}
		}
		p.busy.Add(1)
		p.config.Handle(running, p.batch(first, rest))
		p.busy.Add(-1)
	}
}

// batch returns a delivery and those that are waiting behind it.
func (p *Pool) batch(first driver.Delivery, rest <-chan driver.Delivery) []driver.Delivery {
	batch := []driver.Delivery{first}
	for size := len(first.Body); len(batch) < p.config.Batch && size < batchBytes; {
		select {
		case d := <-rest:
			batch, size = append(batch, d), size+len(d.Body)
		default:
			return batch
		}
	}
	return batch
}
