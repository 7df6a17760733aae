package drivertest

import (
	"maps"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/runtime/driver"
)

// PostPlain sends as a client in another language does, and waits until that has succeeded.
func (c *BrokerClient) PostPlain(p driver.Plain, id, body string) {
	c.t.Helper()
	m := driver.Message{To: driver.Queue{Name: p.To, Kind: driver.PlainInput}, ID: id, Headers: p.Headers(), Body: []byte(body)}
	c.must("publish a plain message", Await(c.t, c.Post(m)))
}

func (brokerSuite) PlainMessageStaysPlainWhenPublishedAgain(t *testing.T, c *BrokerClient) {
	skipUnless(t, c.Capabilities().Plain, "Plain")
	deliveries, _ := c.ListenTo(driver.Source{Queue: brokerWork, Prefetch: 2, Plain: true})
	sent := driver.Plain{To: brokerWork.Name, ReplyTo: "elsewhere", CorrelationID: "\xff\x00", TraceParent: "parent", TraceState: "state"}
	headers := sent.Headers()
	headers["mats-attempts"] = "5"
	c.must("publish", Await(t, c.Post(driver.Message{To: driver.Queue{Name: sent.To, Kind: driver.PlainInput}, ID: "m", Headers: headers, Body: []byte("1")})))
	for range 2 {
		got := c.Expect(deliveries, "m")
		if !got.IsPlain() || got.Plain() != sent || !maps.Equal(got.Headers, sent.Headers()) || string(got.Body) != "1" {
			t.Fatalf("got the headers %q and the body %q", got.Headers, got.Body)
		}
		c.must("publish again", Await(t, c.Post(got.Message)))
	}
}

func (brokerSuite) PlainEventReachesOnlySourcesThatAsk(t *testing.T, c *BrokerClient) {
	skipUnless(t, c.Capabilities().Plain, "Plain")
	durable, _ := c.ListenTo(driver.Source{Queue: brokerWork, Prefetch: 2, Topic: brokerNews.Name, Plain: true})
	private, _ := c.ListenTo(driver.Source{Queue: brokerReplies, Prefetch: 2, Topic: brokerNews.Name, Plain: true})
	unasked, _ := c.ListenTo(driver.Source{Queue: brokerQuick, Prefetch: 2, Topic: brokerNews.Name})
	c.PostPlain(driver.Plain{To: brokerNews.Name}, "plain", "1")
	c.Send(brokerNews, "envelope")
	for _, deliveries := range []<-chan driver.Delivery{durable, private} {
		if first, second := c.Expect(deliveries, "plain"), c.Expect(deliveries, "envelope"); first.Plain().To != brokerNews.Name || second.IsPlain() {
			t.Errorf("got the headers %q and %q", first.Headers, second.Headers)
		}
	}
	c.Expect(unasked, "envelope")
}

func (brokerSuite) PlainMessageForNobodyIsKept(t *testing.T, c *BrokerClient) {
	skipUnless(t, c.Capabilities().Plain, "Plain")
	deliveries, _ := c.Listen(brokerWork, 1)
	sent := driver.Plain{To: brokerWork.Name, ReplyTo: "elsewhere"}
	c.PostPlain(sent, "lost", "1")
	if got := c.first(driver.Unrouted, "lost"); got.Plain() != sent {
		t.Errorf("got the headers %q", got.Headers)
	}
	c.roundTrip(brokerWork, deliveries, "next")
}

// PlainReplies checks the replies to clients in other languages, for a broker on which their address is a queue's name.
func PlainReplies(t *testing.T, broker driver.Broker) {
	c, client := ConnectBroker(t, broker), ConnectBroker(t, broker)
	deliveries, _ := client.Listen(brokerReplies, 1)
	there := client.Prefix + brokerReplies.Name
	for _, address := range []string{"", "gone", there + strings.Repeat("n", 256), there} {
		p := driver.Plain{ReplyTo: address, CorrelationID: "\xff", Failure: address == there}
		m := driver.Message{To: driver.Queue{Name: "a client", Kind: driver.PlainReply}, ID: "reply", Headers: p.Headers()}
		c.must("reply to "+address, Await(t, c.Post(m)))
	}
	// A node that gets a reply by mistake must see that it is no envelope.
	if got := client.Expect(deliveries, "reply"); !got.IsPlain() || got.Plain() != (driver.Plain{CorrelationID: "\xff", Failure: true}) {
		t.Errorf("got the headers %q", got.Headers)
	}
}

// PlainSubscribers checks what a broker with [driver.Capabilities.Plain] gives to subscribers in other
// languages. subscribe does as they do, for a queue that exists and is named with its own prefix.
func PlainSubscribers(t *testing.T, broker driver.Broker, subscribe func(prefix, topic, queue string) error) {
	c, client := ConnectBroker(t, broker), ConnectBroker(t, broker)
	own, _ := c.ListenTo(driver.Source{Queue: brokerReplies, Prefetch: 9, Topic: brokerNews.Name, Plain: true})
	c.ListenTo(driver.Source{Queue: brokerQuick, Prefetch: 9, Plain: true})
	deliveries, _ := client.Listen(brokerReplies, 9)
	for _, name := range []string{brokerNews.Name, brokerQuick.Name, "unasked"} {
		c.must("subscribe", subscribe(c.Prefix, name, client.Prefix+brokerReplies.Name))
	}

	c.Send(brokerNews, "envelope")
	c.PostPlain(driver.Plain{To: brokerQuick.Name}, "request", "1")
	c.Send(driver.Queue{Name: "other", Kind: driver.PlainEvent}, "for nobody")
	c.Send(driver.Queue{Name: brokerNews.Name, Kind: driver.PlainEvent}, "from a node")
	c.PostPlain(driver.Plain{To: brokerNews.Name}, "from a client", "1")
	c.PostPlain(driver.Plain{To: "unasked"}, "for clients alone", "1")
	for _, id := range []string{"from a node", "from a client", "for clients alone"} {
		client.Expect(deliveries, id)
	}
	c.Expect(own, "envelope")
	c.Expect(own, "from a client")
}
