package nats_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	natsio "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/nats"
)

func newProxy(t *testing.T, server *testserver.NATSServer) *testserver.Proxy {
	proxy, err := testserver.NewProxy(server.Addr())
	check(t, err)
	t.Cleanup(proxy.Close)
	return proxy
}

// connectPlainly returns a client that knows nothing of the driver.
func connectPlainly(t *testing.T, url string) (*natsio.Conn, jetstream.JetStream) {
	nc, err := natsio.Connect(url)
	check(t, err)
	t.Cleanup(nc.Close)
	js, err := jetstream.New(nc)
	check(t, err)
	return nc, js
}

// sendAnyhow repeats a message until the server has confirmed it.
func sendAnyhow(t *testing.T, c *drivertest.BrokerClient, to driver.Queue, id string) {
	t.Helper()
	testserver.Eventually(t, "a confirmation", func() bool { return drivertest.Await(t, c.Post(driver.Message{To: to, ID: id})) == nil })
}

// skipTo acknowledges deliveries up to one with the given id.
func skipTo(t *testing.T, deliveries <-chan driver.Delivery, id string) {
	t.Helper()
	for d := (driver.Delivery{}); d.ID != id; d.Ack() {
		d = drivertest.Await(t, deliveries)
	}
}

func TestALeaseLastsWhileItsHolderLives(t *testing.T) {
	t.Parallel()
	server := testserver.NATS(t)
	proxy := newProxy(t, server)
	doomed := drivertest.ConnectBroker(t, nats.New(proxy.Addr()))
	living, err := nats.New(server.URL()).Connect(t.Context(), driver.Client{Prefix: doomed.Prefix, Logger: quiet.Logger})
	check(t, err)
	defer living.Close(t.Context())
	deliveries, ordered := make(chan driver.Delivery), driver.Source{Queue: driver.Queue{Name: "ordered"}, Prefetch: 3, Lock: "lock"}
	_, err = living.Consume(t.Context(), driver.Source{Queue: work, Prefetch: 2}, deliveries)
	check(t, err)
	doomed.Send(work, "held")
	held := doomed.Expect(deliveries, "held")

	first, _ := doomed.ListenTo(ordered)
	doomed.Send(ordered.Queue, "1", "2", "3", "4")
	taken := doomed.Expect(first, "1")
	_, err = living.Consume(t.Context(), ordered, deliveries)
	check(t, err)
	proxy.Refuse(true)
	proxy.Cut()
	// By the time that the lock passes on, a lease that was not renewed would have run out.
	for _, id := range []string{"1", "2", "3", "4"} {
		doomed.Expect(deliveries, id).Ack()
	}
	if held.Lost() || !taken.Lost() || doomed.Health() == nil {
		t.Errorf("the living one has lost its delivery: %t; the other has: %t, and its health is %v", held.Lost(), taken.Lost(), doomed.Health())
	}
}

func TestAPrivateQueueOutlastsAReconnect(t *testing.T) {
	t.Parallel()
	server := testserver.NATS(t)
	proxy := newProxy(t, server)
	c, gap := drivertest.ConnectBroker(t, nats.New(proxy.Addr())), make(chan struct{}, 1)
	events, _ := c.ListenTo(driver.Source{Queue: replies, Prefetch: 9, Topic: news.Name, Gap: gap})
	proxy.Refuse(true)
	proxy.Cut()
	testserver.Eventually(t, "the outage to show", func() bool { return c.Health() != nil })
	_, js := connectPlainly(t, server.URL())
	_, err := js.PublishMsg(t.Context(), &natsio.Msg{Subject: c.Prefix + "~topic.in.envelope." + news.Name, Header: natsio.Header{"Mats-Id": {"meanwhile"}}})
	check(t, err)
	proxy.Refuse(false)
	c.Expect(events, "meanwhile")
	if len(gap) > 0 {
		t.Error("there is a gap, though nothing was missed")
	}
}

func TestAllIsRestoredAfterARestart(t *testing.T) {
	t.Parallel()
	server := testserver.OwnNATS(t)
	c := drivertest.ConnectBroker(t, nats.New(server.URL()))
	durable, _ := c.Listen(work, 1)
	transient, _ := c.Listen(quick, 1)
	private, _ := c.Listen(replies, 1)
	c.Send(work, "held", "waiting")
	held := c.Expect(durable, "held")

	check(t, server.Restart(t.Context()))
	got := []string{}
	for len(got) < 2 {
		d := drivertest.Await(t, durable)
		if d.Ack(); !slices.Contains(got, d.ID) {
			got = append(got, d.ID)
		}
	}
	sendAnyhow(t, c, replies, "reply")
	c.Expect(private, "reply")
	sendAnyhow(t, c, quick, "later")
	c.Expect(transient, "later")
	testserver.Eventually(t, "health", func() bool { return c.Health() == nil })
	if !held.Lost() {
		t.Error("a delivery from before the restart is not lost")
	}
}

func TestEventsWaitForSubscribersWhenTheirStreamIsLost(t *testing.T) {
	t.Parallel()
	server := testserver.NATS(t)
	c, gap := drivertest.ConnectBroker(t, nats.New(server.URL())), make(chan struct{}, 1)
	subscription, _ := c.ListenTo(driver.Source{Queue: work, Prefetch: 9, Topic: news.Name})
	listener, _ := c.ListenTo(driver.Source{Queue: replies, Prefetch: 9, Topic: news.Name, Gap: gap})
	gone := make(chan struct{})
	c.ListenTo(driver.Source{Queue: driver.Queue{Name: "once", Kind: driver.Private}, Prefetch: 9, Topic: news.Name, Gone: gone})
	_, js := connectPlainly(t, server.URL())
	name, err := js.StreamNameBySubject(t.Context(), c.Prefix+"~topic.>")
	check(t, err)
	check(t, js.DeleteStream(t.Context(), name))
	sendAnyhow(t, c, news, "m")
	c.Expect(subscription, "m")
	c.Expect(listener, "m")
	drivertest.Await(t, gap)
	drivertest.Await(t, gone)
}

func TestASubscriptionCannotChangeItsTopic(t *testing.T) {
	t.Parallel()
	c := drivertest.ConnectBroker(t, nats.New(testserver.NATS(t).URL()))
	c.ListenTo(driver.Source{Queue: work, Prefetch: 1, Topic: news.Name})
	if _, err := c.Consume(t.Context(), driver.Source{Queue: work, Prefetch: 1, Topic: "other"}, nil); err == nil || !strings.Contains(err.Error(), "new id") {
		t.Errorf("got %v", err)
	}
}

func clusterIsRefused(nc *natsio.Conn) bool {
	return strings.HasPrefix(nc.ConnectedServerVersion(), "2.9.") || strings.HasPrefix(nc.ConnectedServerVersion(), "2.10.")
}

func TestAClusterOutlastsItsLeaders(t *testing.T) {
	t.Parallel()
	cluster, err := testserver.StartNATSCluster(t.Context(), 3)
	testserver.Require(t, err)
	defer cluster.Close()
	nc, js := connectPlainly(t, cluster.URL())
	if clusterIsRefused(nc) {
		wantRefusal(t, nats.New(cluster.URL()), "can lose messages")
		return
	}
	c := drivertest.ConnectBroker(t, nats.New(cluster.URL()))
	deliveries, consumer := c.ListenTo(driver.Source{Queue: work, Prefetch: 9, Paused: true, Lock: "lock"})
	c.Send(work, "before")
	var leader string
	streams := js.ListStreams(t.Context())
	for stream := range streams.Info() {
		if stream.Config.Replicas != 3 {
			t.Errorf("%s has %d replicas", stream.Config.Name, stream.Config.Replicas)
		}
		if strings.Contains(stream.Config.Name, "Order") {
			leader = stream.Cluster.Leader
		}
	}
	check(t, streams.Err())
	testserver.Eventually(t, "a settled cluster", func() bool { return cluster.Ready(t.Context()) == nil })
	check(t, cluster[slices.IndexFunc(cluster, func(s *testserver.NATSServer) bool { return s.Name() == leader })].Kill())
	admin, err := nats.New(cluster.URL()).Admin(driver.Client{Prefix: c.Prefix}, "")
	check(t, err)
	if queues, err := admin.Queues(t.Context()); err == nil && len(queues) != 1 {
		t.Errorf("during the election, the queues are listed as %v", queues)
	}
	consumer.SetPrefetch(9)
	sendAnyhow(t, c, work, "after")
	c.Expect(deliveries, "before").Ack()
	skipTo(t, deliveries, "after")
}

func TestFiguresTellHeldFromDelayedAndAbandoned(t *testing.T) {
	t.Parallel()
	server := testserver.NATS(t)
	proxy := newProxy(t, server)
	c := drivertest.ConnectBroker(t, nats.New(proxy.Addr()))
	admin, err := nats.New(server.URL()).Admin(driver.Client{Prefix: c.Prefix}, "")
	check(t, err)
	await := func(want string) {
		testserver.Eventually(t, want, func() bool {
			queues, _ := admin.Queues(t.Context())
			var got []string
			for _, q := range queues {
				got = append(got, fmt.Sprint(q.Name, " ", q.Ready, q.Unacked, q.Consumers))
			}
			return strings.Join(got, ", ") == want
		})
	}
	deliveries, _ := c.Listen(work, 9)
	check(t, drivertest.Await(t, c.Post(driver.Message{To: work, Delay: time.Hour})))
	c.Send(work, "held")
	c.Expect(deliveries, "held")
	await("Order.place 0 1 1, ~delay 1 0 0")
	proxy.Close()
	await("Order.place 1 0 0, ~delay 1 0 0")
}

func TestHealthNamesWhatEndedTheConnectionForGood(t *testing.T) {
	t.Parallel()
	c := drivertest.ConnectBroker(t, nats.New(testserver.OwnNATS(t, testserver.NATSConfig("max_control_line: 400")).URL()))
	c.Post(driver.Message{To: driver.Queue{Name: strings.Repeat(" ", 200)}, ID: "its subject is three times as long"})
	testserver.Eventually(t, "the cause to show", func() bool {
		text := strings.ToLower(fmt.Sprint(c.Health()))
		return strings.Contains(text, "must be restarted") && strings.Contains(text, "maximum control line")
	})
}
