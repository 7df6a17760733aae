package memory

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// sampleEvery keeps rates steady however often they are asked for.
	sampleEvery = time.Second
	// batchBytes is the size at which a reader's batch is full.
	batchBytes = 8 << 20
)

// Admin implements [driver.Administrable]. It has no use for a URL.
func (b *Broker) Admin(client driver.Client, _ string) (driver.Admin, error) {
	return &admin{Broker: b, prefix: client.Prefix}, nil
}

type admin struct {
	*Broker
	prefix  string
	samples map[*queue]sample
}

// A sample is a queue's totals at one time, and its rates up to then.
type sample struct {
	at              time.Time
	in, out         int
	inRate, outRate float64
}

func (s sample) next(q *queue) sample {
	next := sample{at: time.Now(), in: q.added, out: q.added - len(q.ready) - q.unacked}
	elapsed := next.at.Sub(s.at)
	if elapsed < sampleEvery {
		return s
	}
	if !s.at.IsZero() {
		next.inRate, next.outRate = float64(next.in-s.in)/elapsed.Seconds(), float64(next.out-s.out)/elapsed.Seconds()
	}
	return next
}

func (a *admin) Queues(context.Context) (all []driver.QueueStats, _ error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	samples := map[*queue]sample{}
	for name, q := range a.queues {
		if name, ours := strings.CutPrefix(name, a.prefix); ours {
			samples[q] = a.samples[q].next(q)
			all = append(all, driver.QueueStats{
				Name: name, Ready: len(q.ready), Unacked: q.unacked, Consumers: len(q.consumers),
				InRate: samples[q].inRate, OutRate: samples[q].outRate,
			})
		}
	}
	a.samples = samples
	if delayed := a.delayed[a.prefix]; delayed > 0 {
		all = append(all, driver.QueueStats{Name: driver.DelayQueue, Ready: delayed})
	}
	return all, nil
}

func (a *admin) Exists(_ context.Context, name string) (bool, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.queues[a.prefix+name] != nil, nil
}

func (a *admin) Delete(ctx context.Context, name string) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	q := a.queues[a.prefix+name]
	if err := ctx.Err(); err != nil || q == nil {
		return 0, err
	}
	a.remove(a.prefix + name)
	return len(q.ready), nil
}

// Browse takes its turn, as on RabbitMQ, so that tests meet what production may.
func (a *admin) Browse(ctx context.Context, name string) (driver.Reader, error) {
	return a.Open(ctx, name)
}

func (a *admin) Open(ctx context.Context, name string) (driver.Reader, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	q := a.queues[a.prefix+name]
	if q == nil {
		q = newQueue(driver.Queue{Name: name}, &a.mu)
	}
	if len(q.consumers) > 0 {
		return nil, fmt.Errorf("%w %s", driver.ErrBusy, a.prefix+name)
	}
	r := &reader{Broker: a.Broker, queue: q, length: len(q.ready)}
	q.consumers[r] = true
	return r, nil
}

type reader struct {
	*Broker
	queue  *queue
	length int
	// read has nil in place of what was removed. The latest batch starts at batch.
	read  []*entry
	batch int
}

func (r *reader) Len() int { return r.length }

func (r *reader) Next(ctx context.Context, limit int) (messages []driver.Message, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.batch = len(r.read)
	for bytes := 0; len(messages) < limit && len(r.read) < r.length && bytes < batchBytes; {
		e := r.queue.take()
		if e == nil {
			break
		}
		messages, r.read, bytes = append(messages, e.copy()), append(r.read, e), bytes+len(e.message.Body)
	}
	return messages, nil
}

func (r *reader) Remove(_ context.Context, indexes []int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, i := range indexes {
		r.read[r.batch+i] = nil
	}
	r.queue.unacked -= len(indexes)
	return nil
}

func (r *reader) Close(context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue.putBack(slices.DeleteFunc(r.read, func(e *entry) bool { return e == nil })...)
	r.read = nil
	delete(r.queue.consumers, r)
	return nil
}
