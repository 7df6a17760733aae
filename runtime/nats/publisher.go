package nats

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	natsio "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/serial"
)

const (
	// These bound what a stream has yet to confirm, and what waits behind that.
	maxUnconfirmed  = 200
	maxWaiting      = 100_000
	maxWaitingBytes = 256 << 20
	// redeclarePause is how long a failed declaration also fails the messages behind it.
	redeclarePause = 500 * time.Millisecond
	// resubscribeTime is for running subscribers to notice that the stream of topics is a new one.
	resubscribeTime = answerTime + 4*tick
)

// A publisher sends each stream's messages in order, without letting one stream hold up another.
type publisher struct {
	*session
	async  jetstream.JetStream
	life   context.Context
	limits driver.Limits
	// topicsMade is when the stream of topics that the connection began with was created.
	topicsMade time.Time

	mu          sync.Mutex
	lanes       map[driver.Queue]*lane
	unconfirmed map[*natsio.Msg]func(error)
	open        sync.WaitGroup // counts the publishes that have no result yet
}

// A lane is the way to one stream.
type lane struct {
	queue    serial.Queue
	bytes    atomic.Int64
	slots    chan struct{}
	declared atomic.Bool
	// failure is that of the latest declaration. Only the queue's tasks use it.
	failure  error
	failedAt time.Time
}

func newPublisher(life context.Context, s *session, limits driver.Limits, topicsMade time.Time) (p *publisher, err error) {
	p = &publisher{session: s, life: life, limits: limits, topicsMade: topicsMade, lanes: map[driver.Queue]*lane{}, unconfirmed: map[*natsio.Msg]func(error){}}
	p.async, err = jetstream.New(s.nc, jetstream.WithPublishAsyncTimeout(timeout), jetstream.WithPublishAsyncMaxPending(math.MaxInt),
		jetstream.WithPublishAsyncAckHandler(func(_ jetstream.JetStream, msg *natsio.Msg, _ *jetstream.PubAck) { p.settle(msg, nil) }),
		jetstream.WithPublishAsyncErrHandler(func(_ jetstream.JetStream, msg *natsio.Msg, err error) { p.settle(msg, err) }))
	return p, err
}

func (p *publisher) publish(ctx context.Context, m driver.Message, done func(error)) {
	err := p.limits.CheckMessage(p.names.prefix, &m)
	var l *lane
	if err == nil {
		l, err = p.admit(m.To)
	}
	if err != nil {
		done(fmt.Errorf("nats: %w", err))
		return
	}
	size := int64(m.Size())
	finish := func(err error) {
		l.bytes.Add(-size)
		if err != nil {
			err = fmt.Errorf("nats: publish to %s: %w", m.To.Name, err)
		}
		done(err)
		p.open.Done()
	}
	if l.bytes.Add(size) > maxWaitingBytes || !l.queue.Add(maxWaiting, func() { p.send(ctx, l, &m, finish) }) {
		finish(fmt.Errorf("%w: too much is waiting to be sent", driver.ErrStuck))
	}
}

// admit counts a publish as open, and returns its lane.
func (p *publisher) admit(to driver.Queue) (*lane, error) {
	if !to.Kind.Shared() {
		to.Name = "" // These share a stream.
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		return nil, natsio.ErrConnectionClosed
	}
	if p.lanes[to] == nil {
		p.lanes[to] = &lane{slots: make(chan struct{}, maxUnconfirmed)}
	}
	p.open.Add(1)
	return p.lanes[to], nil
}

func (p *publisher) send(ctx context.Context, l *lane, m *driver.Message, finish func(error)) {
	if err := errors.Join(ctx.Err(), p.life.Err()); err != nil {
		finish(err)
		return
	}
	switch m.To.Kind {
	case driver.PlainReply:
		finish(p.reply(m))
	case driver.PlainInput:
		if unrouted, err := p.sendAsClient(p.life, m); err != nil || !unrouted {
			finish(err)
		} else {
			p.publish(ctx, driver.Message{To: driver.Unrouted, ID: m.ID, Headers: m.Headers, Body: m.Body}, finish)
		}
	default:
		if err := p.prepare(ctx, l, m.To); err != nil {
			finish(err)
		} else {
			p.sendToStream(l, m, finish)
		}
	}
}

// prepare has the lane's stream declared, and takes one of its slots.
func (p *publisher) prepare(ctx context.Context, l *lane, to driver.Queue) error {
	if !l.declared.Load() {
		if time.Since(l.failedAt) < redeclarePause {
			return l.failure
		}
		stream, err := p.declareStream(p.life, to)
		if err != nil {
			l.failure, l.failedAt = p.classify(err), time.Now()
			return l.failure
		}
		// An event would reach nobody until the subscribers have restored their consumers.
		if info := stream.CachedInfo(); info.Config.Name == p.names.topics && !info.Created.Equal(p.topicsMade) {
			outage.Sleep(p.life, min(time.Until(info.Created.Add(resubscribeTime)), resubscribeTime))
		}
		l.declared.Store(true)
	}
	select {
	case l.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *publisher) sendToStream(l *lane, m *driver.Message, finish func(error)) {
	msg := encode(p.names.subjectOf(m.To), m, time.Now())
	if m.To.Kind == driver.PlainEvent {
		msg = asClient(msg.Subject, m)
	} else if m.Delay > 0 {
		msg.Subject = p.names.delayed(m.To.Name)
	}
	settle := func(err error) {
		if <-l.slots; err != nil {
			l.declared.Store(false) // The stream may be gone.
		}
		finish(p.classify(err))
	}
	p.mu.Lock()
	closed := p.unconfirmed == nil
	if !closed {
		p.unconfirmed[msg] = settle
	}
	p.mu.Unlock()
	if closed {
		settle(natsio.ErrConnectionClosed)
	} else if _, err := p.async.PublishMsgAsync(msg, jetstream.WithRetryAttempts(0)); err != nil {
		if errors.Is(err, natsio.ErrMaxPayload) { // The limit has been lowered, or is lower on this member.
			err = &driver.TooLargeError{Size: len(m.Body), Limit: limitsFor(p.nc.MaxPayload()).BodySize, Setting: p.limits.BodySetting}
		}
		p.settle(msg, err)
	}
}

func (p *publisher) settle(msg *natsio.Msg, err error) {
	p.mu.Lock()
	finish := p.unconfirmed[msg]
	delete(p.unconfirmed, msg)
	p.mu.Unlock()
	if finish != nil {
		finish(err)
	}
}

// classify tells a stream's trouble, such as a limit or the lack of a leader, from the connection's.
func (p *publisher) classify(err error) error {
	_, answered := errors.AsType[*jetstream.APIError](err)
	if !errors.Is(err, driver.ErrRefused) && (answered || errors.Is(err, jetstream.ErrNoStreamResponse)) {
		return fmt.Errorf("%w: %w", driver.ErrStuck, err)
	}
	return err
}

// failAll fails what is unconfirmed, and with that all that follows. The connection's life must have ended.
func (p *publisher) failAll() {
	p.mu.Lock()
	unconfirmed := p.unconfirmed
	p.unconfirmed = nil
	p.mu.Unlock()
	for _, finish := range unconfirmed {
		finish(natsio.ErrConnectionClosed)
	}
}
