package drivertest

import (
	"context"
	"crypto/rand"
	"log/slog"
	"reflect"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// brokerPatience only ends a test that has already failed.
const brokerPatience = time.Minute

// A BrokerClient is a connection for tests. Its methods fail the test on error.
type BrokerClient struct {
	driver.Conn
	// Prefix is the prefix that it connected with.
	Prefix string

	t      testing.TB
	broker driver.Broker
}

// ConnectBroker connects under a fresh prefix, until the test ends.
func ConnectBroker(t testing.TB, broker driver.Broker) *BrokerClient {
	t.Helper()
	return (&BrokerClient{Prefix: rand.Text()[:10] + ".", t: t, broker: broker}).Peer()
}

// Peer returns another connection with the same prefix.
func (c *BrokerClient) Peer() *BrokerClient {
	c.t.Helper()
	peer := *c
	var err error
	peer.Conn, err = c.broker.Connect(c.patience(), driver.Client{Name: "test", Prefix: c.Prefix, Logger: slog.New(slog.DiscardHandler)})
	c.must("connect", err)
	c.t.Cleanup(func() { _ = peer.Close(context.Background()) })
	return &peer
}

// Post starts to publish m. The channel receives the result.
func (c *BrokerClient) Post(m driver.Message) <-chan error {
	result := make(chan error, 1)
	c.Publish(c.t.Context(), m, func(err error) { result <- err })
	return result
}

// Send publishes a message per id, and waits until all have succeeded.
func (c *BrokerClient) Send(to driver.Queue, ids ...string) {
	c.t.Helper()
	results := make([]<-chan error, len(ids))
	for i, id := range ids {
		results[i] = c.Post(driver.Message{To: to, ID: id})
	}
	for _, result := range results {
		c.must("publish", Await(c.t, result))
	}
}

// Listen consumes q into an unbuffered channel.
func (c *BrokerClient) Listen(q driver.Queue, prefetch int) (<-chan driver.Delivery, driver.Consumer) {
	c.t.Helper()
	return c.ListenTo(driver.Source{Queue: q, Prefetch: prefetch})
}

// ListenTo is like Listen, for a source with a topic or a lock.
func (c *BrokerClient) ListenTo(source driver.Source) (<-chan driver.Delivery, driver.Consumer) {
	c.t.Helper()
	deliveries := make(chan driver.Delivery)
	consumer, err := c.Consume(c.patience(), source, deliveries)
	c.must("consume", err)
	return deliveries, consumer
}

// Expect returns the next delivery, which must have the given id.
func (c *BrokerClient) Expect(deliveries <-chan driver.Delivery, id string) driver.Delivery {
	c.t.Helper()
	d := Await(c.t, deliveries)
	if d.ID != id {
		c.t.Fatalf("received message %q, want %q", d.ID, id)
	}
	return d
}

// Await returns the channel's next value, and fails the test after a minute.
func Await[T any](t testing.TB, values <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-values:
	case <-time.After(brokerPatience):
		t.Fatalf("waited in vain for a value from a %T", values)
	}
	return value
}

func (c *BrokerClient) patience() context.Context {
	ctx, cancel := context.WithTimeout(c.t.Context(), brokerPatience)
	c.t.Cleanup(cancel)
	return ctx
}

func (c *BrokerClient) must(what string, err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%s: %v", what, err)
	}
}

// drain waits until the broker has routed what was sent to private queues,
// which it does not confirm.
func (c *BrokerClient) drain() {
	c.t.Helper()
	marker := driver.Queue{Name: rand.Text(), Kind: driver.Private}
	deliveries, _ := c.Listen(marker, 1)
	c.roundTrip(marker, deliveries, "marker")
}

// roundTrip sends a message, which must be the next of the deliveries.
func (c *BrokerClient) roundTrip(to driver.Queue, deliveries <-chan driver.Delivery, id string) {
	c.t.Helper()
	c.Send(to, id)
	c.Expect(deliveries, id)
}

// first starts to consume q, and returns its first message, which must have the given id.
func (c *BrokerClient) first(q driver.Queue, id string) driver.Delivery {
	c.t.Helper()
	deliveries, _ := c.Listen(q, 1)
	return c.Expect(deliveries, id)
}

// subtests returns the methods of a suite by name.
func subtests[Rig any](suite any) map[string]func(*testing.T, Rig) {
	tests := map[string]func(*testing.T, Rig){}
	for method, bound := range reflect.ValueOf(suite).Methods() {
		tests[method.Name] = bound.Interface().(func(*testing.T, Rig))
	}
	return tests
}

// skipUnless skips a test of a capability that the broker lacks.
func skipUnless(t *testing.T, has bool, capability string) {
	t.Helper()
	if !has {
		t.Skipf("the broker lacks the capability %s", capability)
	}
}
