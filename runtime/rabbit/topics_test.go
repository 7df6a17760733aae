package rabbit

import (
	"context"
	"crypto/rand"
	"log/slog"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
)

// The test starts no consumer and no renewals, so only the declaration can bind the queue.
func TestNewQueueOfASubscriptionIsBoundBeforeItHasAged(t *testing.T) {
	t.Parallel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	prefix := rand.Text() + "."
	connected, err := New(testserver.Rabbit(t).URL()).Connect(t.Context(), driver.Client{Name: "test", Prefix: prefix, Logger: slog.New(slog.DiscardHandler)})
	check(err)
	defer func() { check(connected.Close(t.Context())) }()
	c := connected.(*conn)
	s, err := c.consuming.session()
	check(err)
	check(c.topology.ensure(t.Context(), time.Time{}, topicLayout(prefix)))
	b := binding{queue: driver.Queue{Name: "work"}, topic: "news"}
	c.topology.bindings.keep(b, time.Now())

	testserver.Eventually(t, "an event reaches the queue", func() bool {
		young, cancel := context.WithTimeout(t.Context(), minQueueAge)
		defer cancel()
		_ = c.topology.declare(young, queueLayout(prefix, b.queue), false) // ends before the queue has aged
		var found amqp.Queue
		_ = s.withChannel(t.Context(), func(channel *amqp.Channel) (err error) { // the queue may not be there yet
			if err = channel.Publish(prefix+topicName, prefix+b.topic, false, false, amqp.Publishing{}); err == nil {
				found, err = channel.QueueDeclarePassive(prefix+b.queue.Name, true, false, false, false, nil)
			}
			return err
		})
		return found.Messages > 0
	})
}
