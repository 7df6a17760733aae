package rabbit

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// consumerTag need only be unique within a channel.
	consumerTag = "matsgen"
	// fillTime is how long a window may take to fill before its queue counts as empty.
	fillTime = 500 * time.Millisecond
)

var errCancelled = errors.New("cancelled by the broker, as when the queue is deleted or a message is held for too long")

// A subscription is a consumer's time on one channel. RabbitMQ cannot change the
// prefetch of an AMQP consumer, so it runs one after another. What an earlier one
// delivered can still be acknowledged.
type subscription struct {
	*window
	queue string
	// ordered says that messages must return to the queue in the order they left it.
	ordered bool
	timeout time.Duration

	stopping   bool
	started    int
	prefetch   int
	deliveries <-chan amqp.Delivery // nil while no AMQP consumer runs
	cancels    <-chan string        // also closes with the channel
	whyClosed  func() error
	// ended is set before the channel is closed. RabbitMQ 4.3 leaves it open when it
	// takes messages back.
	ended   atomic.Bool
	calling sync.Mutex // the library would mix up the answers to concurrent calls
}

func (s *subscription) lost() bool { return s.ended.Load() || s.channel.IsClosed() }

func (s *subscription) tag() string { return consumerTag + "." + strconv.Itoa(s.started) }

// consume starts an AMQP consumer. Its calls cannot be cancelled.
func (s *subscription) consume(prefetch int) (err error) {
	s.started, s.prefetch = s.started+1, prefetch
	s.setPrefetch(prefetch)
	if err := s.channel.Qos(prefetch, 0, false); err != nil {
		return err
	}
	s.deliveries, err = s.channel.Consume(s.queue, s.tag(), false, false, false, false, nil)
	return err
}

// call runs a call of the library in the background.
func (s *subscription) call(call func() error) <-chan error {
	result := make(chan error, 1)
	s.calling.Lock()
	go func() {
		defer s.calling.Unlock()
		result <- call()
	}()
	return result
}

func (s *subscription) await(ctx context.Context, result <-chan error) error {
	select {
	case err := <-result:
		return err
	case <-time.After(s.timeout):
		return errNoAnswer
	case <-ctx.Done():
		return ctx.Err()
	}
}

// restart starts the next AMQP consumer, behind the messages that were given back.
func (s *subscription) restart(ctx context.Context, prefetch int) error {
	s.sendRequeues(false)
	return s.await(ctx, s.call(func() error { return s.consume(prefetch) }))
}

// stop ends the AMQP consumer, if one runs, and hands over what was in transit.
func (s *subscription) stop(ctx context.Context, hand func(*amqp.Delivery) error) error {
	if s.deliveries == nil {
		return nil
	}
	if s.ordered {
		// A quorum queue takes back what is on its way to a cancelled consumer, ahead of
		// what is given back later. So first let the flow run dry.
		s.stopping = true
		s.holdAcks(true)
		defer func() {
			s.stopping = false
			s.holdAcks(false)
		}()
		if err := s.fill(ctx, hand); err != nil {
			return err
		}
	}
	return s.cancel(ctx, hand)
}

// fill hands over deliveries until the window is full or the queue seems empty.
func (s *subscription) fill(ctx context.Context, hand func(*amqp.Delivery) error) (err error) {
	timeUp := time.After(fillTime)
	for err == nil && s.fetched() < s.prefetch {
		select {
		case d, open := <-s.deliveries:
			if !open {
				return s.whyEnded()
			}
			err = hand(&d)
		case <-timeUp:
			return nil
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (s *subscription) cancel(ctx context.Context, hand func(*amqp.Delivery) error) error {
	cancelled := s.call(func() error { return s.channel.Cancel(s.tag(), false) })
	for {
		select {
		case d, open := <-s.deliveries:
			if !open {
				s.deliveries = nil
				s.retire()
				return s.await(ctx, cancelled)
			}
			if err := hand(&d); err != nil {
				return err
			}
		case <-time.After(s.timeout):
			return errNoAnswer
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// whyEnded is for when the deliveries have ended unasked.
func (s *subscription) whyEnded() error {
	_, cancelled := <-s.cancels
	return s.explainEnd(cancelled)
}

func (s *subscription) explainEnd(cancelled bool) error {
	if cancelled {
		return errCancelled
	}
	return s.whyClosed()
}

// drain waits until every delivery has been acknowledged or has gone back.
func (s *subscription) drain(ctx context.Context) error {
	for s.sendRequeues(s.ordered); !s.empty(); s.sendRequeues(s.ordered) {
		select {
		case <-s.changed:
		case _, cancelled := <-s.cancels:
			return s.explainEnd(cancelled)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// close has the broker take back all that is unacknowledged. It does not block.
func (s *subscription) close() {
	s.ended.Store(true)
	go func() {
		for range s.cancels { // or the library's only reader would wait
		}
	}()
	go func() {
		s.flush()
		s.calling.Lock()
		defer s.calling.Unlock()
		s.closeChannel()
	}()
}
