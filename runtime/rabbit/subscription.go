package rabbit

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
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
	ended   atomic.Bool
	calling sync.Mutex // the library would mix up the answers to concurrent calls
}

func (s *subscription) lost() bool { return s.ended.Load() || s.channel.IsClosed() }

// call waits for a call of the library, which cannot be cancelled. After an error,
// the subscription must be closed.
func (s *subscription) call(call func() error) error {
	result := make(chan error, 1)
	s.calling.Lock()
	go func() {
		defer s.calling.Unlock()
		result <- call()
	}()
	select {
	case err := <-result:
		return err
	case <-time.After(s.timeout):
		return errNoAnswer
	}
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
