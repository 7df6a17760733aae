package drivertest

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

func (brokerSuite) TopicCopiesToEachSubscriber(t *testing.T, c *BrokerClient) {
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

func (brokerSuite) SubscriptionLastsWithItsQueue(t *testing.T, c *BrokerClient) {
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
	c.roundTrip(brokerWork, durable, "last")
	c.roundTrip(brokerReplies, private, "last")
}

func (brokerSuite) TransientQueueKeepsOrder(t *testing.T, c *BrokerClient) {
	c.Send(brokerQuick, "before any consumer")
	deliveries, _ := c.Peer().Listen(brokerQuick, 64)
	c.Expect(deliveries, "before any consumer").Ack()
	c.Send(brokerQuick, brokerIDs(2000)...)
	for _, id := range brokerIDs(2000) {
		c.Expect(deliveries, id).Ack()
	}
	if c.Declare(c.patience(), []driver.Queue{{Name: brokerQuick.Name}}, nil) == nil {
		t.Error("declared a transient queue again as a durable one")
	}
	c.Listen(brokerWork, 1)
	if err := Await(t, c.Post(driver.Message{To: driver.Queue{Name: brokerWork.Name, Kind: driver.Transient}})); !errors.Is(err, driver.ErrRefused) {
		t.Errorf("publishing to a durable queue as if it were transient gave %v", err)
	}
}

func (brokerSuite) TransientQueueTakesDelays(t *testing.T, c *BrokerClient) {
	skipUnless(t, c.Capabilities().Delays, "Delays")
	const delay = 100 * time.Millisecond
	c.must("declare", c.Declare(c.patience(), nil, []time.Duration{delay}))
	start := time.Now()
	c.must("publish", Await(t, c.Post(driver.Message{To: brokerQuick, ID: "m", Delay: delay, TimeToLive: time.Millisecond})))
	if d := c.first(brokerQuick, "m"); d.To != brokerQuick || time.Since(start) < delay-time.Millisecond {
		t.Errorf("arrived from %v after %s", d.To, time.Since(start))
	}
}

func (brokerSuite) OnlyTransientMessagesExpire(t *testing.T, c *BrokerClient) {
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
	if d := c.first(brokerQuick, "lasting"); d.TimeToLive != 0 {
		t.Errorf("the delivery has a time to live of %s", d.TimeToLive)
	}
	c.first(brokerWork, "durable")
}

func (brokerSuite) LockPassesOnWhenItsConnCloses(t *testing.T, c *BrokerClient) {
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
	c.roundTrip(brokerWork, heldWork, "unacknowledged")
	consumer.Cancel() // which keeps the lock
	heldQuick, _ := holder.ListenTo(quick)
	c.Expect(heldQuick, "waits for the holder").Ack()

	c.must("close", holder.Close(t.Context()))
	c.Expect(nextWork, "unacknowledged")
	c.roundTrip(brokerQuick, nextQuick, "last")
	c.must("health", c.Health())
}

func (brokerSuite) LocksAreSeparate(t *testing.T, c *BrokerClient) {
	skipUnless(t, c.Capabilities().Locks, "Locks")
	c.Peer().ListenTo(driver.Source{Queue: brokerReplies, Prefetch: 1, Lock: "taken"})
	for lock, client := range map[string]*BrokerClient{"free": c, "taken": ConnectBroker(t, c.broker)} {
		deliveries, _ := client.ListenTo(driver.Source{Queue: brokerQuick, Prefetch: 1, Lock: lock})
		client.roundTrip(brokerQuick, deliveries, "m")
	}
}

func (brokerSuite) PrefetchCanBeChanged(_ *testing.T, c *BrokerClient) {
	deliveries, consumer := c.ListenTo(driver.Source{Queue: brokerWork, Prefetch: 10, Paused: true, Topic: brokerNews.Name})
	c.Send(brokerNews, brokerIDs(5)...)
	consumer.SetPrefetch(1)
	earlier := c.Expect(deliveries, "0")
	consumer.SetPrefetch(2)
	c.Expect(deliveries, "1")
	unwanted := c.Expect(deliveries, "2")
	earlier.Ack() // which makes no room in the new window
	c.first(brokerWork, "3")
	other, _ := c.Listen(brokerWork, 2)
	c.Expect(other, "4")

	consumer.SetPrefetch(0)
	unwanted.GiveBack()
	c.Expect(other, "2")
	c.must("health", c.Health())
}

func (brokerSuite) GivingBackNeedNotCount(t *testing.T, c *BrokerClient) {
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

func (brokerSuite) MarkerOutlastsItsConn(t *testing.T, c *BrokerClient) {
	wantMarked := func(c *BrokerClient, name string, want bool) {
		t.Helper()
		if got, err := c.Marked(c.patience(), name); got != want || err != nil {
			t.Errorf("Marked(%q) = %v, %v; want %v", name, got, err, want)
		}
	}
	peer := c.Peer()
	wantMarked(c, "A1", false)
	c.must("mark", c.Mark(c.patience(), "A1"))
	c.must("mark again", c.Mark(c.patience(), "A1"))
	c.must("close", c.Close(c.patience()))
	wantMarked(peer, "A1", true)
	wantMarked(peer, "B2", false)
	wantMarked(ConnectBroker(t, c.broker), "A1", false)
}

// A broker that ignored a delay or a lock would break a guarantee in silence.
func (brokerSuite) MissingCapabilityIsRefused(t *testing.T, c *BrokerClient) {
	has := c.Capabilities()
	_, lockErr := c.Consume(c.patience(), driver.Source{Queue: brokerReplies, Prefetch: 1, Lock: "stage"}, make(chan driver.Delivery))
	for _, use := range []struct {
		what      string
		supported bool
		err       error
	}{
		{"declaring a delay", has.Delays, c.Declare(c.patience(), nil, []time.Duration{time.Hour})},
		{"publishing with a delay", has.Delays, Await(t, c.Post(driver.Message{To: brokerQuick, Delay: time.Hour}))},
		{"consuming with a lock", has.Locks, lockErr},
	} {
		if use.supported {
			c.must(use.what, use.err)
		} else if !errors.Is(use.err, errors.ErrUnsupported) {
			t.Errorf("%s gave %v, want errors.ErrUnsupported", use.what, use.err)
		}
	}
}
