package rabbit

import (
	"context"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
)

// The test starts no consumer and no renewals, so only the declaration can bind the queue.
func TestNewQueueOfASubscriptionIsBoundBeforeItHasAged(t *testing.T) {
	t.Parallel()
	c := drivertest.ConnectBroker(t, New(testserver.Rabbit(t).URL())).Conn.(*conn)
	prefix := c.prefix
	s, err := c.consuming.session()
	testserver.Require(t, err)
	testserver.Require(t, c.topology.ensure(t.Context(), time.Time{}, topicLayout(prefix)))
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
