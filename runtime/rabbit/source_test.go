package rabbit_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

func TestTopicIsBoundAgain(t *testing.T) {
	t.Parallel()
	for _, q := range []driver.Queue{work, replies} {
		t.Run(q.Name, func(t *testing.T) {
			t.Parallel()
			proxy, url := proxied(t)
			c := drivertest.ConnectBroker(t, rabbit.New(url))
			deliveries, _ := c.ListenTo(driver.Source{Queue: q, Prefetch: 10, Topic: news.Name})
			for _, deleted := range []bool{true, false} {
				proxy.Refuse(true)
				proxy.Cut()
				awaitUnhealthy(t, c, "publishing")
				if deleted {
					deleteQueue(t, c.Prefix+q.Name)
				}
				proxy.Refuse(false)
				awaitHealthy(t, c)
				id := "deleted: " + strconv.FormatBool(deleted)
				c.Send(news, id)
				for drivertest.Await(t, deliveries).ID != id { // The earlier one comes back.
				}
			}
		})
	}
}

func TestLockPassesOnWhenItsHolderDies(t *testing.T) {
	t.Parallel()
	proxy, url := proxied(t)
	standby := connect(t)
	holder, err := rabbit.New(url).Connect(t.Context(), driver.Client{Prefix: standby.Prefix, Logger: quiet})
	must(t, err)
	defer holder.Close(t.Context())
	source, first := driver.Source{Queue: quick, Prefetch: 10, Lock: "stage"}, make(chan driver.Delivery)
	_, err = holder.Consume(t.Context(), source, first)
	must(t, err)
	second, _ := standby.ListenTo(source)
	standby.Send(quick, "m")
	standby.Expect(first, "m")

	proxy.Refuse(true)
	proxy.Cut()
	standby.Expect(second, "m").Ack()
	proxy.Refuse(false)
	awaitHealthy(t, holder) // as the standby
	for _, id := range []string{"0", "1", "2"} {
		standby.Send(quick, id)
		standby.Expect(second, id).Ack()
	}
	standby.Send(quick, "last")
	standby.Expect(second, "last")
	must(t, standby.Close(t.Context()))
	standby.Expect(first, "last")
}

func TestStandbyProbesInsteadOfDeclaring(t *testing.T) {
	t.Parallel()
	proxy, url := proxied(t)
	c := drivertest.ConnectBroker(t, rabbit.New(url, rabbit.Timeout(time.Hour)))
	lock := c.Prefix + "~lock.stage"
	holder := operator(t)
	_, err := holder.QueueDeclare(lock, false, false, true, false, nil)
	must(t, err)
	probes, err := holder.Consume(lock, "", true, false, false, false, nil)
	must(t, err)

	declared := proxy.CutAfter([]byte("x-max-length"))
	c.ListenTo(driver.Source{Queue: quick, Prefetch: 1, Lock: "stage"})
	for range 3 {
		drivertest.Await(t, probes)
	}
	select {
	case <-declared:
		t.Error("the standby declared a lock that was taken")
	default:
	}
}

func TestDeletedTransientQueueIsDeclaredAgain(t *testing.T) {
	t.Parallel()
	c := connect(t)
	c.Send(quick, "starts the sender")
	deleteQueue(t, c.Prefix+quick.Name)
	testserver.Eventually(t, "a message to be kept", func() bool {
		if <-c.Post(driver.Message{To: quick}) != nil {
			return false
		}
		q, err := operator(t).QueueDeclarePassive(c.Prefix+quick.Name, true, false, false, false, nil)
		return err == nil && q.Messages > 0
	})
}

func TestStalledBrokerNeitherBlocksNorReordersUnconfirmed(t *testing.T) {
	t.Parallel()
	proxy, url := proxied(t)
	c := drivertest.ConnectBroker(t, rabbit.New(url+"?heartbeat=60", rabbit.Timeout(time.Hour)))
	deliveries, _ := c.Listen(quick, 100)
	c.Send(quick, "starts the sender")
	c.Expect(deliveries, "starts the sender")
	proxy.Stall(true)
	body, sent := make([]byte, 32<<10), 0
	for ; ; sent++ {
		result := c.Post(driver.Message{To: quick, ID: strconv.Itoa(sent), Body: body})
		if len(result) > 0 {
			if err := <-result; err != nil {
				wantError(t, err, "too much is waiting")
				break
			}
		}
		if sent*len(body) > 256<<20 {
			t.Fatal("publishing has no bound")
		}
	}
	proxy.Stall(false)
	for i := range sent {
		c.Expect(deliveries, strconv.Itoa(i)).Ack()
	}
}

func TestConsumersOutnumberTheChannelLimit(t *testing.T) {
	t.Parallel()
	proxy, url := proxied(t)
	c := drivertest.ConnectBroker(t, rabbit.New(url+"?channel_max=8"))
	queues := map[driver.Queue]<-chan driver.Delivery{}
	for i := range 20 {
		q := driver.Queue{Name: strconv.Itoa(i), Kind: driver.Transient}
		queues[q], _ = c.Listen(q, 1)
	}
	proxy.Refuse(true)
	proxy.Cut()
	awaitUnhealthy(t, c, "publishing")
	proxy.Refuse(false)
	awaitHealthy(t, c)
	for q, deliveries := range queues {
		c.Send(q, "m")
		c.Expect(deliveries, "m").Ack()
	}
	must(t, c.Close(t.Context()))
	testserver.Eventually(t, "every connection to end", func() bool { return proxy.Connections() == 0 })
}

func TestDeliveryIsLostWhenTheBrokerCancelsItsQueuesConsumer(t *testing.T) {
	t.Parallel()
	c := connect(t)
	deliveries, _ := c.Listen(work, 1)
	c.Send(work, "m")
	d := c.Expect(deliveries, "m")
	deleteQueue(t, c.Prefix+work.Name)
	testserver.Eventually(t, "the delivery to be lost", d.Lost)
}
