package mailbox_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/mailbox"
	"github.com/matsgen/matsgen/runtime/memory"
)

// A faultyConn is a memory broker that can refuse a queue, or lose the latest.
type faultyConn struct {
	driver.Conn
	t        *testing.T
	refusing atomic.Bool
	gone     atomic.Value // of chan<- struct{}
}

func (c *faultyConn) Consume(ctx context.Context, source driver.Source, deliveries chan<- driver.Delivery) (driver.Consumer, error) {
	if c.refusing.Load() {
		return nil, driver.ErrRefused
	}
	c.gone.Store(source.Gone)
	return c.Conn.Consume(ctx, source, deliveries)
}

func (c *faultyConn) loseQueue() { close(c.gone.Load().(chan<- struct{})) }

func (c *faultyConn) send(to driver.Queue, body string) {
	c.Publish(c.t.Context(), driver.Message{To: to, Body: []byte(body)}, func(err error) {
		if err != nil {
			c.t.Error(err)
		}
	})
}

func newFaultyConn(t *testing.T) *faultyConn {
	conn, err := memory.New().Connect(t.Context(), driver.Client{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return &faultyConn{Conn: conn, t: t}
}

func runMailbox(ctx context.Context, conn driver.Conn, topic string) (*mailbox.Mailbox, <-chan string) {
	m, received := mailbox.New(conn, "app~replies.", topic), make(chan string)
	go m.Run(ctx, func(m driver.Message) { received <- string(m.Body) })
	return m, received
}

func addressOf(t *testing.T, m *mailbox.Mailbox) mailbox.Address {
	t.Helper()
	address, err := m.Address(t.Context())
	if err != nil || !strings.HasPrefix(address.Queue, "app~replies.") {
		t.Fatalf("the address is %q (%v)", address.Queue, err)
	}
	return address
}

func TestAMailboxReceivesMoreThanItsPrefetchInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := newFaultyConn(t)
		m, received := runMailbox(t.Context(), conn, "")
		queue := driver.Queue{Name: addressOf(t, m).Queue, Kind: driver.Private}
		for i := range 1000 {
			conn.send(queue, strconv.Itoa(i))
		}
		for i := range 1000 {
			if got := <-received; got != strconv.Itoa(i) {
				t.Fatalf("message %d is %s", i, got)
			}
		}
	})
}

func TestALostQueueGetsASuccessorWithANewNameAndTheSameTopic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := newFaultyConn(t)
		m, received := runMailbox(t.Context(), conn, "A.events")
		first := addressOf(t, m)
		conn.loseQueue()
		<-first.Lost
		if second := addressOf(t, m); second.Queue == first.Queue {
			t.Fatal("whoever hears of the loss is given the lost queue")
		}
		conn.send(driver.Queue{Name: "A.events", Kind: driver.Topic}, "event")
		if got := <-received; got != "event" {
			t.Errorf("it received %q", got)
		}
	})
}

func TestARefusalIsReportedAndOutlasted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := newFaultyConn(t)
		conn.refusing.Store(true)
		m, _ := runMailbox(t.Context(), conn, "")
		if _, err := m.Address(t.Context()); !errors.Is(err, driver.ErrRefused) {
			t.Errorf("got %v, want the refusal", err)
		}
		conn.refusing.Store(false)
		time.Sleep(5 * time.Second)
		addressOf(t, m)
	})
}

func TestAWaitForAnAddressEndsWithItsContextOrWithRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := newFaultyConn(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := mailbox.New(conn, "app~replies.", "").Address(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a mailbox that does not run gave %v", err)
		}

		running, stop := context.WithCancel(t.Context())
		m, _ := runMailbox(running, conn, "")
		first := addressOf(t, m)
		conn.loseQueue()
		<-first.Lost
		stop()
		if _, err := m.Address(t.Context()); !errors.Is(err, context.Canceled) {
			t.Errorf("a mailbox that has stopped gave %v", err)
		}
	})
}
