package rabbit

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var errCancelled = errors.New("cancelled by the broker, as when the queue is deleted or a message is held for too long")

// A subscription is a consumer's time on one channel. It has a [window] for each
// prefetch that it is given.
type subscription struct {
	*ledger
	queue string
	// ordered says that messages must return to the queue in the order they left it.
	quorum, ordered bool
	timeout         time.Duration

	started int    // counts the windows
	current window // the zero value while the prefetch is 0
	retired []*window
	acksDue <-chan time.Time // nil unless retired windows have acks waiting

	cancels   <-chan string // also closes with the channel
	whyClosed func() error
	// ended is set before the channel is closed. RabbitMQ 4.3 leaves it open when it
	// takes messages back.
	ended atomic.Bool
	// cancelledLast says that the latest call was a cancel.
	cancelledLast bool
	calling       sync.Mutex // the library would mix up the answers to concurrent calls
}

func (s *subscription) lost() bool { return s.ended.Load() || s.channel.IsClosed() }

// call waits for a call of the library, which cannot be cancelled. After an error,
// the subscription must be closed.
func (s *subscription) call(call func() error) error {
	s.calling.Lock()
	s.cancelledLast = false
	return callWithin(context.Background(), s.timeout, func() error {
		defer s.calling.Unlock()
		return call()
	}, nil)
}

// whyEnded is for when the deliveries have ended unasked.
func (s *subscription) whyEnded() error {
	_, byBroker := <-s.cancels
	return s.explainEnd(byBroker)
}

func (s *subscription) explainEnd(byBroker bool) error {
	if byBroker {
		return errCancelled
	}
	return s.whyClosed()
}

// close has the broker take back all that is unsettled. It does not block.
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
		s.ackFreely(window{})
		_ = s.channel.Close()
	}()
}

const (
	// consumerTag need only be unique within a channel.
	consumerTag = "matsgen"
	// fillTime is how long a window may take to fill before its queue counts as empty.
	fillTime = 500 * time.Millisecond
	// parkDelay is the least time between the cancel of a window with room and its parking.
	parkDelay = 10 * time.Millisecond
	// retiredAckLinger is how long an ack waits for the rest of its retired window.
	retiredAckLinger = 500 * time.Millisecond
	// settleLimit is below the 32 commands that a channel has on their way to a quorum
	// queue. It keeps further ones back, and a new consumer would overtake them.
	settleLimit = 24
)

var errStray = errors.New("the broker delivered a message beyond the prefetch")

// A window is an AMQP consumer and its deliveries. RabbitMQ cannot change a consumer's
// prefetch, so each new prefetch retires the current window and starts another.
//
// A retired window must get no more messages, yet it cannot simply be cancelled: if the
// cluster member that served a cancelled consumer dies, a quorum queue keeps that
// consumer's messages for ever. So while a retired window holds messages, it stays a
// consumer whose prefetch is used up. It is cancelled only for the moment of settling
// some, and is then parked: consumed again under its old name with a prefetch of 1,
// against which the queue counts the messages that remain.
// That moment lasts a round trip, and longer on a busy broker, so a conn that knows of
// a cluster also asks for a fixed prefetch.
type window struct {
	name       string
	prefetch   int
	tags       tagRange
	deliveries <-chan amqp.Delivery // nil while it is cancelled
}

func (w *window) consuming() bool { return w.deliveries != nil }

// start opens the next window. It cannot be cancelled.
func (s *subscription) start(prefetch int) error {
	s.started++
	s.current = window{name: consumerTag + "." + strconv.Itoa(s.started), prefetch: prefetch, tags: tagRange{s.latest, math.MaxUint64}}
	s.ackFreely(s.current)
	if err := s.channel.Qos(prefetch, 0, false); err != nil {
		return err
	}
	return s.consume(&s.current)
}

// restart opens the next window, behind the messages that were given back.
func (s *subscription) restart(prefetch int) error {
	if err := s.settleRetired(false, true); err != nil {
		return err
	}
	return s.call(func() error { return s.start(prefetch) })
}

// retire ends the flow of the current window, and hands over what was in transit.
func (s *subscription) retire(hand func(*amqp.Delivery) error) (err error) {
	w := s.current
	if !w.consuming() {
		return s.settle(false)
	}
	s.current = window{}
	s.ackFreely(s.current)
	if s.quorum {
		err = s.fill(&w, hand)
	}
	if err == nil && (!s.quorum || !s.full(&w)) {
		began := time.Now()
		err = s.cancel(&w, hand)
		if err == nil && s.quorum && !s.full(&w) && s.count(w.tags)[running] > 0 {
			// The broker returns what was on its way to the consumer, and gives no sign
			// when it has. A return that came after the parking would make room.
			time.Sleep(parkDelay + 2*time.Since(began))
		}
	}
	if err != nil {
		return err
	}
	w.tags.through = s.latest
	s.retired = append(s.retired, &w)
	return s.settle(false)
}

func (s *subscription) full(w *window) bool { return s.held(w.tags) >= w.prefetch }

// fill hands over deliveries until the window is full or the queue seems empty, so that
// none is in transit at the cancel. A quorum queue would take such a message back, ahead
// of those that are given back later. That matters only for order and for parking.
func (s *subscription) fill(w *window, hand func(*amqp.Delivery) error) (err error) {
	matters := func() bool { return s.ordered || s.count(w.tags)[running] > 0 }
	timeUp := time.After(fillTime)
	for wait := matters(); wait && err == nil && !s.full(w); {
		select {
		case d, open := <-w.deliveries:
			if !open {
				return s.whyEnded()
			}
			err = hand(&d)
		case <-s.changed:
			wait = matters()
		case <-timeUp:
			return nil
		}
	}
	return err
}

// settle sends the outcomes of the retired windows. Acks wait for the rest of their
// window unless they are due. In an ordered subscription that has stopped, returns
// wait until no other message could follow them.
func (s *subscription) settle(acksDue bool) error {
	return s.settleRetired(acksDue, !s.ordered || s.current.consuming() || s.count(everyTag)[running] == 0)
}

func (s *subscription) settleRetired(acksDue, requeue bool) error {
	if acksDue {
		s.acksDue = nil
	}
	for _, w := range slices.Backward(s.retired) { // the latest may be waiting to be parked
		if err := s.settleWindow(w, acksDue, requeue); err != nil {
			return err
		}
	}
	s.retired = slices.DeleteFunc(s.retired, func(w *window) bool { return s.held(w.tags) == 0 })
	return nil
}

// settleWindow leaves a quorum queue's window either parked, or cancelled and empty.
func (s *subscription) settleWindow(w *window, acksDue, requeue bool) error {
	for {
		n := s.count(w.tags)
		last := n[running] == 0 && (requeue || n[returned] == 0)
		due := last || requeue && n[returned] > 0 || acksDue && n[finished] > 0
		if !due && (w.consuming() || !s.quorum) {
			if n[finished] > 0 && s.acksDue == nil {
				s.acksDue = time.After(retiredAckLinger)
			}
			return nil
		}
		s.ackFreely(window{}) // the current window's acks would count toward the limit
		if err := s.cancel(w, func(*amqp.Delivery) error { return errStray }); err != nil {
			return err
		}
		limit := settleLimit
		if last || !s.quorum {
			limit = math.MaxInt
		}
		s.send(w.tags, requeue, limit)
		empty := s.held(w.tags) == 0
		if s.quorum && !empty {
			if err := s.call(func() error { return s.consume(w) }); err != nil {
				return err
			}
		}
		s.ackFreely(s.current)
		if empty {
			return nil
		}
	}
}

func (s *subscription) consume(w *window) (err error) {
	w.deliveries, err = s.channel.Consume(s.queue, w.name, false, false, false, false, nil)
	return err
}

// cancel ends the window's consumer, if it has one, and hands over what was in transit.
func (s *subscription) cancel(w *window, hand func(*amqp.Delivery) error) error {
	if !w.consuming() {
		return nil
	}
	// The prefetch for parking is set first, to keep the time of being cancelled short.
	if err := s.call(func() error { return cmp.Or(s.channel.Qos(1, 0, false), s.channel.Cancel(w.name, false)) }); err != nil {
		return err
	}
	s.cancelledLast = true
	for d := range w.deliveries {
		if err := hand(&d); err != nil {
			return err
		}
	}
	w.deliveries = nil
	return nil
}

// confirmCancel makes another call if the latest was a cancel. RabbitMQ answers a cancel twice
// when it meets the deletion of a quorum queue, and the library then stops reading the whole
// connection until someone takes the second answer. This call takes it, and fails.
func (s *subscription) confirmCancel() error {
	if !s.cancelledLast {
		return nil
	}
	return s.call(func() error { return s.channel.Qos(1, 0, false) })
}
