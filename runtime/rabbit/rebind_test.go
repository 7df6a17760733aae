package rabbit_test

import (
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
)

// deleteDuring deletes an exchange while bind runs without a pause, as if the renewals
// of many replicas fell on that moment.
func deleteDuring(t *testing.T, exchange string, bind func(*amqp.Channel) error) error {
	t.Helper()
	var deleted atomic.Bool
	var replicas sync.WaitGroup
	defer replicas.Wait()
	defer deleted.Store(true)
	for range 4 {
		channel := operator(t)
		must(t, bind(channel))
		replicas.Go(func() {
			for !deleted.Load() {
				if bind(channel) != nil {
					return
				}
			}
		})
	}
	return operator(t).ExchangeDelete(exchange, false, false)
}

func TestQueueGetsEventsAfterItsBindMetTheDeletionOfTopics(t *testing.T) {
	t.Parallel()
	c := connect(t)
	events, _ := c.ListenTo(driver.Source{Queue: work, Prefetch: 9, Topic: news.Name, Plain: true})
	must(t, deleteDuring(t, c.Prefix+"~topic", func(channel *amqp.Channel) error {
		return channel.QueueBind(c.Prefix+work.Name, c.Prefix+news.Name, c.Prefix+"~topic", false, nil)
	}))

	sendAfterHold(t, c, "first")
	c.Send(news, "second")
	c.Expect(events, "first")
	c.Expect(events, "second") // and so the first came only once
}

func TestEventsWaitOnceTheDeletionOfAQueueIsNoticed(t *testing.T) {
	t.Parallel()
	c, logged := connectLogged(t)
	events, _ := c.ListenTo(driver.Source{Queue: work, Prefetch: 9, Topic: news.Name})
	c.Send(news, "before")
	c.Expect(events, "before").Ack()
	deleteQueue(t, c.Prefix+work.Name)
	drivertest.Await(t, logged)

	sendAfterHold(t, c, "after")
	c.Expect(events, "after")
}

// sendAfterHold publishes an event until the broker takes it.
func sendAfterHold(t *testing.T, c *drivertest.BrokerClient, id string) {
	t.Helper()
	testserver.Eventually(t, "an event to be accepted", func() bool {
		return drivertest.Await(t, c.Post(driver.Message{To: news, ID: id})) == nil
	})
}
