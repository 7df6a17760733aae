package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// batchBytes ends a batch of messages.
const batchBytes = 16 << 20

// A reader looks at a stream's messages where they are.
type reader struct {
	*session
	queue  driver.Queue
	stream jetstream.Stream // nil if there is none
	state  jetstream.StreamState
	// next is the first place that has not been read, and seqs are those of the latest batch.
	next uint64
	seqs []uint64
	read int
	// locks is nil for one that only looks.
	locks    *locks
	stopKeep context.CancelFunc
}

func (a *admin) Browse(ctx context.Context, queue string) (driver.Reader, error) {
	return a.read(ctx, queue, func(*reader) error { return nil })
}

func (a *admin) Open(ctx context.Context, queue string) (driver.Reader, error) {
	return a.read(ctx, queue, func(r *reader) error { return r.lock(ctx) })
}

func (a *admin) read(ctx context.Context, queue string, prepare func(*reader) error) (driver.Reader, error) {
	s, err := a.broker.open(ctx, a.client)
	if err != nil {
		return nil, fmt.Errorf("nats: %w", err)
	}
	r := &reader{session: s, queue: driver.Queue{Name: queue}}
	if err = prepare(r); err == nil {
		err = r.begin(ctx)
	}
	if err != nil {
		_ = r.Close(ctx)
		return nil, fmt.Errorf("nats: %w", err)
	}
	return r, nil
}

func (r *reader) begin(ctx context.Context) (err error) {
	name := r.names.of(r.queue.Name)
	if r.stream, err = r.session.stream(ctx, name); r.stream == nil {
		return err
	}
	r.state = r.stream.CachedInfo().State
	if r.next = max(r.state.FirstSeq, 1); r.state.Consumers == 0 {
		return nil
	}
	// A server that has been killed may still store messages that were acknowledged.
	consumer, err := r.consumerInfo(ctx, name, queueReaders)
	if consumer != nil {
		r.next = max(r.next, consumer.AckFloor.Stream+1)
	}
	return err
}

func (r *reader) lockName() string { return "~read." + r.queue.Name }

// lock keeps two operators from acting on the same messages.
func (r *reader) lock(ctx context.Context) error {
	consumers, err := r.roster(ctx)
	if err != nil {
		return err
	}
	keeping, stop := context.WithCancel(context.WithoutCancel(ctx))
	r.locks, r.stopKeep = newLocks(r.session), stop
	if err := r.locks.keep(ctx, r.lockName()); err != nil {
		return err
	}
	if consumers[r.queue.Name] > 0 || !r.locks.holds(r.lockName()) {
		return driver.ErrBusy
	}
	go func() {
		for outage.Sleep(keeping, tick) {
			_ = r.locks.keep(keeping) // Next notices a lock that has run out.
		}
	}()
	return nil
}

func (r *reader) Len() int {
	if r.next > r.state.LastSeq {
		return r.read
	}
	return int(r.state.Msgs)
}

func (r *reader) Next(ctx context.Context, limit int) (batch []driver.Message, _ error) {
	if r.locks != nil && !r.locks.holds(r.lockName()) {
		return nil, fmt.Errorf("nats: the lock on %s has run out: %w", r.queue.Name, driver.ErrBusy)
	}
	r.seqs = nil
	limits := limitsFor(r.nc.MaxPayload())
	for size, width := 0, 1; r.stream != nil && r.next <= r.state.LastSeq && len(batch) < limit && size < batchBytes; {
		found, err := r.fetch(ctx, min(width, limit-len(batch)))
		if err != nil {
			return nil, fmt.Errorf("nats: %w", err)
		}
		before := len(batch)
		for _, stored := range found {
			if stored == nil || stored.Sequence > r.state.LastSeq {
				r.next = r.state.LastSeq + 1
				break
			} else if stored.Sequence < r.next { // The places in a gap all give the message after it.
				continue
			}
			batch = append(batch, r.names.decode(limits, r.queue, stored.Subject, stored.Header, stored.Data))
			r.seqs, r.next, size = append(r.seqs, stored.Sequence), stored.Sequence+1, size+len(stored.Data)
			r.read++
		}
		width = max(1, min(2*(len(batch)-before), batchBytes/int(r.nc.MaxPayload())))
	}
	return batch, nil
}

// fetch asks for the first message at or after each of the next n places, all at once. It is nil where there is none.
func (r *reader) fetch(ctx context.Context, n int) ([]*jetstream.RawStreamMsg, error) {
	found := make([]*jetstream.RawStreamMsg, n)
	var group errgroup.Group
	for i := range found {
		group.Go(func() (err error) {
			found[i], err = r.session.next(ctx, r.stream, "", r.next+uint64(i))
			return err
		})
	}
	return found, group.Wait()
}

// next returns the first message from a place on that matches a filter, which may be empty. It is nil if there is none.
func (s *session) next(ctx context.Context, stream jetstream.Stream, filter string, from uint64) (msg *jetstream.RawStreamMsg, _ error) {
	err := s.call(ctx, func(ctx context.Context) (err error) {
		if msg, err = stream.GetMsg(ctx, from, jetstream.WithGetMsgSubject(cmp.Or(filter, ">"))); errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		}
		return err
	})
	return msg, err
}

func (r *reader) Remove(ctx context.Context, indexes []int) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCalls)
	for _, i := range indexes {
		group.Go(func() error {
			return r.call(ctx, func(ctx context.Context) error { return r.stream.DeleteMsg(ctx, r.seqs[i]) })
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("nats: %w", err)
	}
	return nil
}

func (r *reader) Close(ctx context.Context) error {
	if r.locks != nil && !r.nc.IsClosed() {
		r.stopKeep()
		_ = r.locks.release(ctx) // It runs out otherwise.
	}
	r.nc.Close()
	return nil
}
