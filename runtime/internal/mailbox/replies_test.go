package mailbox

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/matsgen/matsgen/runtime/driver"
)

// repliesConn gives the test the channel of each queue that is consumed.
type repliesConn struct {
	driver.Conn
	opened chan chan<- driver.Delivery
}

func (c repliesConn) Consume(_ context.Context, _ driver.Source, to chan<- driver.Delivery) (driver.Consumer, error) {
	c.opened <- to
	return repliesConsumer{}, nil
}

type repliesConsumer struct{ driver.Consumer }

func (repliesConsumer) Cancel() {}

func TestRepliesOpenTheirQueueAtFirstUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := repliesConn{opened: make(chan chan<- driver.Delivery, 2)}
		r := NewReplies[string, string](New(conn, "app~replies.", ""))
		go r.Run(t.Context(), func([]byte) {})
		if synctest.Wait(); len(conn.opened) > 0 {
			t.Fatal("a queue was opened before anyone asked for it")
		}
		first, err := r.Address(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if second, _ := r.Address(t.Context()); second != first || len(conn.opened) != 1 {
			t.Errorf("got %q and %q from %d queues, want one queue", first.Queue, second.Queue, len(conn.opened))
		}
	})
}

func TestRepliesHaveNoAddressAfterRun(t *testing.T) {
	r := NewReplies[string, string](New(nil, "app~replies.", ""))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	r.Run(ended, nil)
	if _, err := r.Address(t.Context()); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the error that ended Run", err)
	}
}

func TestRepliesGoToTheirWaiters(t *testing.T) {
	r := NewReplies[string, int](nil)
	var each []int
	first := r.First("one")
	r.Each("many", func(n int) { each = append(each, n) })
	if !r.Waiting("one") || r.Len() != 2 {
		t.Fatalf("got %d waits, want both", r.Len())
	}
	taken := []bool{r.Deliver("one", 1), r.Deliver("one", 2), r.Deliver("many", 3), r.Deliver("many", 4), r.Deliver("none", 5)}
	if want := []bool{true, false, true, true, false}; !slices.Equal(taken, want) {
		t.Errorf("Deliver reported %v, want %v", taken, want)
	}
	if r.Waiting("one") || !r.Forget("many") || r.Deliver("many", 6) || r.Len() != 0 {
		t.Error("a wait outlasted its first reply, or Forget")
	}
	if got := <-first; got != 1 || !slices.Equal(each, []int{3, 4}) {
		t.Errorf("got %d and %v, want 1 and [3 4]", got, each)
	}
}

func TestEitherAReplyOrForgetEndsAWait(t *testing.T) {
	r := NewReplies[int, int](nil)
	for key := range 1000 {
		first := r.First(key)
		var delivered, forgotten bool
		var both sync.WaitGroup
		both.Go(func() { delivered = r.Deliver(key, key) })
		both.Go(func() { forgotten = r.Forget(key) })
		if both.Wait(); delivered == forgotten || delivered != (len(first) == 1) {
			t.Fatalf("delivered: %v, forgotten: %v, replies: %d", delivered, forgotten, len(first))
		}
	}
}
