package memory

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// Admin implements [driver.Administrable]. It has no use for a URL.
func (b *Broker) Admin(client driver.Client, _ string) (driver.Admin, error) {
	return &admin{broker: b, prefix: client.Prefix}, nil
}

type admin struct {
	broker *Broker
	prefix string

	mu      sync.Mutex
	samples map[*queue]sample
}

// A sample is a queue's totals at one time, and its rates up to then.
type sample struct {
	at              time.Time
	in, out         int
	inRate, outRate float64
}

// sampleEvery keeps rates steady however often they are asked for.
const sampleEvery = time.Second

func (a *admin) Queues(context.Context) ([]driver.QueueStats, error) {
	a.broker.mu.Lock()
	queues, delayed := maps.Clone(a.broker.queues), a.broker.delayed[a.prefix]
	a.broker.mu.Unlock()

	a.mu.Lock()
	defer a.mu.Unlock()
	var all []driver.QueueStats
	samples := make(map[*queue]sample, len(queues))
	for name, q := range queues {
		name, ours := strings.CutPrefix(name, a.prefix)
		if !ours {
			continue
		}
		stats, in := q.stats()
		s := a.samples[q].next(in, in-stats.Ready-stats.Unacked)
		stats.Name, stats.InRate, stats.OutRate = name, s.inRate, s.outRate
		all, samples[q] = append(all, stats), s
	}
	a.samples = samples
	if delayed > 0 {
		all = append(all, driver.QueueStats{Name: "~delay", Ready: delayed})
	}
	return all, nil
}

// countDelayed has a message listed for as long as it is delayed.
func (b *Broker) countDelayed(prefix string, delay time.Duration) {
	add := func(n int) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.delayed[prefix] += n
	}
	if delay > 0 {
		add(1)
		time.AfterFunc(delay, func() { add(-1) })
	}
}

func (s sample) next(in, out int) sample {
	next := sample{at: time.Now(), in: in, out: out}
	if s.at.IsZero() {
		return next
	}
	elapsed := next.at.Sub(s.at)
	if elapsed < sampleEvery {
		return s
	}
	next.inRate, next.outRate = float64(in-s.in)/elapsed.Seconds(), float64(max(0, out-s.out))/elapsed.Seconds()
	return next
}

func (a *admin) find(name string) *queue {
	a.broker.mu.Lock()
	defer a.broker.mu.Unlock()
	return a.broker.queues[a.prefix+name]
}

func (a *admin) Exists(_ context.Context, name string) (bool, error) {
	return a.find(name) != nil, nil
}

func (a *admin) Delete(ctx context.Context, name string) (int, error) {
	q := a.find(name)
	if err := ctx.Err(); err != nil || q == nil {
		return 0, err
	}
	a.broker.remove(a.prefix + name)
	stats, _ := q.stats()
	return stats.Ready, nil
}

func (a *admin) Open(ctx context.Context, name string) (driver.Reader, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	q := a.find(name)
	if q == nil {
		q = newQueue(driver.Queue{Name: name})
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.usage.consumers > 0 {
		return nil, fmt.Errorf("%w %s", driver.ErrBusy, a.prefix+name)
	}
	q.usage.consumers++
	return &reader{queue: q, length: len(q.ready)}, nil
}

// usage is what a queue counts for operators. A reader counts as a consumer.
type usage struct{ consumers, unacked int }

// use adds to the queue's counts.
func (q *queue) use(consumers, unacked int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.usage.consumers += consumers
	q.usage.unacked += unacked
}

// stats also returns how many messages the queue has ever had.
func (q *queue) stats() (stats driver.QueueStats, in int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return driver.QueueStats{Ready: len(q.ready), Unacked: q.usage.unacked, Consumers: q.usage.consumers}, int(q.serial)
}

type reader struct {
	queue  *queue
	length int
	// read has nil in place of what was removed. The latest batch starts at batch.
	read  []*entry
	batch int
	close sync.Once
}

func (r *reader) Len() int { return r.length }

func (r *reader) Next(ctx context.Context, limit int) (messages []driver.Message, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r.batch = len(r.read)
	for bytes := 0; len(messages) < limit && len(r.read) < r.length && bytes < batchBytes; {
		e := r.queue.take()
		if e == nil {
			break
		}
		m := e.message
		m.Headers = maps.Clone(m.Headers)
		messages, r.read, bytes = append(messages, m), append(r.read, e), bytes+len(m.Body)
	}
	r.queue.use(0, len(messages))
	return messages, nil
}

// batchBytes is the size at which a batch is full.
const batchBytes = 8 << 20

func (r *reader) Remove(_ context.Context, indexes []int) error {
	for _, i := range indexes {
		r.read[r.batch+i] = nil
	}
	r.queue.use(0, -len(indexes))
	return nil
}

func (r *reader) Close(context.Context) error {
	r.close.Do(func() {
		held := slices.DeleteFunc(r.read, func(e *entry) bool { return e == nil })
		r.queue.putBack(held...)
		r.queue.use(-1, -len(held))
	})
	return nil
}
