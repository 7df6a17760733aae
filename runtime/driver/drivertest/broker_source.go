package drivertest

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

func brokerCopiesTopic(t *testing.T, c *BrokerClient) {
	c.Send(brokerNews, "before any subscriber")
	namesake := driver.Queue{Name: brokerNews.Name}
	subscribers := map[driver.Queue]<-chan driver.Delivery{}
	for _, q := range []driver.Queue{namesake, brokerReplies, brokerQuick} {
		subscribers[q], _ = c.Peer().ListenTo(driver.Source{Queue: q, Prefetch: 10, Topic: brokerNews.Name})
	}
	c.Send(driver.Queue{Name: "other", Kind: driver.Topic}, "on another topic")
	ConnectBroker(t, c.broker).Send(brokerNews, "under another prefix")
	c.Send(namesake, "for the queue alone")
	c.Expect(subscribers[namesake], "for the queue alone")

	c.must("publish", Await(t, c.Post(driver.Message{To: brokerNews, ID: "m", Headers: map[string]string{"h": "v"}})))
	for q, deliveries := range subscribers {
		d := c.Expect(deliveries, "m")
		if d.To != q || d.Headers["h"] != "v" {
			t.Errorf("queue %v got a copy for %v with headers %v", q, d.To, d.Headers)
		}
		clear(d.Headers)
	}
}

func brokerKeepsSubscription(t *testing.T, c *BrokerClient) {
	first := c.Peer()
	c.must("declare before subscribing", first.Declare(c.patience(), []driver.Queue{brokerWork, brokerReplies}, nil))
	for _, q := range []driver.Queue{brokerWork, brokerWork, brokerReplies} {
		first.ListenTo(driver.Source{Queue: q, Prefetch: 1, Topic: brokerNews.Name})
	}
	c.must("close", first.Close(t.Context()))
	private, _ := c.Listen(brokerReplies, 10)
	c.Send(brokerNews, "while away")

	durable, _ := c.Listen(brokerWork, 10)
	c.Expect(durable, "while away")
	c.Send(brokerWork, "last")
	c.Expect(durable, "last")
	c.Send(brokerReplies, "last")
	c.Expect(private, "last")
}

func brokerKeepsTransientOrder(t *testing.T, c *BrokerClient) {
	c.Send(brokerQuick, "before any consumer")
	deliveries, _ := c.Peer().Listen(brokerQuick, 64)
	c.Expect(deliveries, "before any consumer").Ack()
	c.Send(brokerQuick, brokerIDs(2000)...)
	for _, id := range brokerIDs(2000) {
		c.Expect(deliveries, id).Ack()
	}
	for _, kind := range []driver.QueueKind{driver.Durable, driver.Private} {
		if c.Declare(c.patience(), []driver.Queue{{Name: brokerQuick.Name, Kind: kind}}, nil) == nil {
			t.Errorf("declared a transient queue again as kind %d", kind)
		}
	}
	c.Listen(brokerReplies, 1)
	if err := Await(t, c.Post(driver.Message{To: driver.Queue{Name: brokerReplies.Name, Kind: driver.Transient}})); !errors.Is(err, driver.ErrRefused) {
		t.Errorf("publishing to a private queue as if it were transient gave %v", err)
	}
}

func brokerDelaysTransient(t *testing.T, c *BrokerClient) {
	skipUnless(t, c.Capabilities().Delays, "Delays")
	const delay = 100 * time.Millisecond
	c.must("declare", c.Declare(c.patience(), nil, []time.Duration{delay}))
	start := time.Now()
	c.must("publish", Await(t, c.Post(driver.Message{To: brokerQuick, ID: "m", Delay: delay, TimeToLive: time.Millisecond})))
	deliveries, _ := c.Listen(brokerQuick, 1)
	if d := c.Expect(deliveries, "m"); d.To != brokerQuick || time.Since(start) < delay-time.Millisecond {
		t.Errorf("arrived from %v after %s", d.To, time.Since(start))
	}
}

func brokerExpires(t *testing.T, c *BrokerClient) {
	const short = time.Millisecond
	for _, m := range []driver.Message{
		{To: brokerQuick, ID: "expired", TimeToLive: short},
		{To: brokerQuick, ID: "lasting", TimeToLive: math.MaxInt64},
		{To: brokerWork, ID: "durable", TimeToLive: short},
	} {
		c.must("publish", Await(t, c.Post(m)))
	}
	// The time to live runs on the broker's clock, and a look at the queue would take the message.
	time.Sleep(200 * short)
	deliveries, _ := c.Listen(brokerQuick, 1)
	if d := c.Expect(deliveries, "lasting"); d.TimeToLive != 0 {
		t.Errorf("the delivery has a time to live of %s", d.TimeToLive)
	}
	deliveries, _ = c.Listen(brokerWork, 1)
	c.Expect(deliveries, "durable")
}

func brokerPassesLock(t *testing.T, c *BrokerClient) {
	skipUnless(t, c.Capabilities().Locks, "Locks")
	work := driver.Source{Queue: brokerWork, Prefetch: 10, Lock: "stage"}
	quick := driver.Source{Queue: brokerQuick, Prefetch: 10, Lock: "stage"}
	holder, quitter := c.Peer(), c.Peer()
	heldWork, consumer := holder.ListenTo(work)
	_, quitting := quitter.ListenTo(work)
	quitting.Cancel()
	nextWork, _ := c.ListenTo(work)
	nextQuick, _ := c.ListenTo(quick)
	c.must("health while standing by", c.Health())

	// A second receiver would take some of these.
	c.Send(brokerQuick, "waits for the holder")
	c.Send(brokerWork, brokerIDs(6)...)
	for _, id := range brokerIDs(6) {
		c.Expect(heldWork, id).Ack()
	}
	c.Send(brokerWork, "unacknowledged")
	c.Expect(heldWork, "unacknowledged")
	consumer.Cancel() // which keeps the lock
	heldQuick, _ := holder.ListenTo(quick)
	c.Expect(heldQuick, "waits for the holder").Ack()

	c.must("close", holder.Close(t.Context()))
	c.Expect(nextWork, "unacknowledged")
	c.Send(brokerQuick, "last")
	c.Expect(nextQuick, "last")
	c.must("health", c.Health())
}

func brokerSeparatesLocks(t *testing.T, c *BrokerClient) {
	skipUnless(t, c.Capabilities().Locks, "Locks")
	c.Peer().ListenTo(driver.Source{Queue: brokerReplies, Prefetch: 1, Lock: "taken"})
	for lock, client := range map[string]*BrokerClient{"free": c, "taken": ConnectBroker(t, c.broker)} {
		deliveries, _ := client.ListenTo(driver.Source{Queue: brokerQuick, Prefetch: 1, Lock: lock})
		client.Send(brokerQuick, "m")
		client.Expect(deliveries, "m")
	}
}

func brokerSetsPrefetch(_ *testing.T, c *BrokerClient) {
	deliveries, consumer := c.ListenTo(driver.Source{Queue: brokerWork, Prefetch: 10, Paused: true, Topic: brokerNews.Name})
	c.Send(brokerNews, brokerIDs(5)...)
	consumer.SetPrefetch(1)
	earlier := c.Expect(deliveries, "0")
	consumer.SetPrefetch(2)
	c.Expect(deliveries, "1")
	unwanted := c.Expect(deliveries, "2")
	earlier.Ack() // which makes no room in the new window
	other, _ := c.Listen(brokerWork, 1)
	c.Expect(other, "3")
	other, _ = c.Listen(brokerWork, 2)
	c.Expect(other, "4")

	consumer.SetPrefetch(0)
	unwanted.GiveBack()
	c.Expect(other, "2")
	c.must("health", c.Health())
}

func brokerGivesBackUncounted(t *testing.T, c *BrokerClient) {
	for _, test := range []struct {
		source  driver.Source
		returns []int
	}{
		{driver.Source{Queue: brokerQuick}, []int{0, 0, 0}},
		{driver.Source{Queue: brokerWork, ResetReturns: true}, []int{0, 1, 0, 1}},
		{driver.Source{Queue: driver.Queue{Name: "counted"}}, []int{0, 1, 2}},
	} {
		test.source.Prefetch = 1
		c.Send(test.source.Queue, "m")
		for round, want := range test.returns {
			peer := c.Peer()
			deliveries, consumer := peer.ListenTo(test.source)
			d := c.Expect(deliveries, "m")
			if d.Returns != want {
				t.Errorf("%s: after %d rounds it has %d returns, want %d", d.To.Name, round, d.Returns, want)
			}
			consumer.Cancel()
			d.GiveBack()
			c.must("close", peer.Close(t.Context()))
		}
	}
}
