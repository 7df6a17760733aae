package drivertest

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// Broker checks that broker keeps the contract of [driver.Broker]. The subtests
// run in parallel, each under its own prefix, and leave their queues behind.
//
// The broker must state the given capabilities. The subtests of one that it lacks
// are skipped, and the suite checks that it refuses to use that one.
func Broker(t *testing.T, broker driver.Broker, has driver.Capabilities) {
	for name, test := range subtests[*BrokerClient](brokerSuite{}) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := ConnectBroker(t, broker)
			if stated := c.Capabilities(); stated != has {
				t.Fatalf("the connection states the capabilities %+v, want %+v", stated, has)
			}
			test(t, c)
		})
	}
}

// Each method of brokerSuite is a subtest.
type brokerSuite struct{}

// The tests show that a message is absent by receiving a later one in its place.
var (
	brokerWork    = driver.Queue{Name: "Order.place:Reserve"}
	brokerReplies = driver.Queue{Name: "replies", Kind: driver.Private}
	brokerQuick   = driver.Queue{Name: "quick", Kind: driver.Transient}
	brokerNews    = driver.Queue{Name: "news", Kind: driver.Topic}
)

func brokerIDs(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = strconv.Itoa(i)
	}
	return ids
}

func (brokerSuite) MessageArrivesIntact(t *testing.T, c *BrokerClient) {
	sent := driver.Message{
		To:      brokerWork,
		ID:      strings.Repeat("i", c.Limits().NameSize),
		Headers: map[string]string{"trace": "blåbær", "empty": ""},
		Body:    bytes.Repeat([]byte{0, 1, 0xfe, 0xce}, min(1<<20, c.Limits().BodySize)/4),
	}
	c.must("publish before any consumer", Await(t, c.Post(sent)))
	got := c.Peer().first(brokerWork, sent.ID)
	if got.To != sent.To || got.Returns != 0 || !maps.Equal(got.Headers, sent.Headers) || !bytes.Equal(got.Body, sent.Body) {
		t.Errorf("got queue %v, %d returns, headers %v and %d bytes", got.To, got.Returns, got.Headers, len(got.Body))
	}
	c.must("health", c.Health())
}

func (brokerSuite) DeliveryCanBePublishedAgain(t *testing.T, c *BrokerClient) {
	deliveries, _ := c.Listen(brokerWork, 2)
	headers := map[string]string{"small": "kept", "large": strings.Repeat("h", c.Limits().HeaderSize*15/16)}
	c.must("publish", Await(t, c.Post(driver.Message{To: brokerWork, ID: "m", Headers: headers})))
	again := c.Expect(deliveries, "m").Message
	again.Headers["cause"] = strings.Repeat("c", c.Limits().HeaderSize/4)
	c.must("publish with a header added", Await(t, c.Post(again)))
	if got := c.Expect(deliveries, "m").Headers; got["small"] != "kept" || got["cause"] != again.Headers["cause"] {
		t.Errorf("smaller headers were cut: small is %q, cause has %d bytes", got["small"], len(got["cause"]))
	}
}

func (brokerSuite) CloseReturnsOnlyTheUnacked(t *testing.T, c *BrokerClient) {
	first := c.Peer()
	deliveries, _ := first.Listen(brokerWork, 100)
	var held []driver.Delivery
	c.Send(brokerWork, brokerIDs(8)...)
	for _, id := range brokerIDs(8) {
		held = append(held, c.Expect(deliveries, id))
	}
	for _, i := range []int{6, 1, 0, 4, 3} {
		held[i].Ack()
	}
	lostEarly := held[2].Lost()
	c.must("close", first.Close(t.Context()))
	if lostEarly || !held[2].Lost() {
		t.Errorf("Lost reported %t before the close and %t after", lostEarly, held[2].Lost())
	}
	held[2].Ack() // too late

	deliveries, _ = c.Listen(brokerWork, 100)
	var got []string
	for range 3 {
		d := Await(t, deliveries)
		if got = append(got, d.ID); d.Returns != 1 {
			t.Errorf("message %s has %d returns, want 1", d.ID, d.Returns)
		}
	}
	if slices.Sort(got); !slices.Equal(got, []string{"2", "5", "7"}) {
		t.Errorf("got back %v, want 2, 5 and 7", got)
	}
	c.roundTrip(brokerWork, deliveries, "last")
}

func (brokerSuite) ReturnsKeepRising(t *testing.T, c *BrokerClient) {
	c.Send(brokerWork, "m", "keeps the queue in use")
	for want := range 25 { // a broker must not drop it after some number of returns
		peer := c.Peer()
		deliveries, _ := peer.Listen(brokerWork, 2)
		d := Await(t, deliveries)
		if d.ID != "m" {
			d = c.Expect(deliveries, "m")
		}
		if d.Returns != want || len(d.Headers) != 0 {
			t.Fatalf("got %d returns and headers %v, want %d and none", d.Returns, d.Headers, want)
		}
		c.must("close", peer.Close(t.Context()))
	}
}

func (brokerSuite) PrefetchLimitsUnacked(_ *testing.T, c *BrokerClient) {
	c.Send(brokerWork, "0", "1", "2")
	full, _ := c.Listen(brokerWork, 2)
	c.Expect(full, "0")
	second := c.Expect(full, "1")
	c.first(brokerWork, "2")

	c.Send(brokerWork, "3")
	second.Ack()
	c.Expect(full, "3")
}

func (brokerSuite) ConsumersCompete(t *testing.T, c *BrokerClient) {
	one, _ := c.Listen(brokerWork, 16)
	two, _ := c.Peer().Listen(brokerWork, 16)
	ids := brokerIDs(1000)
	c.Send(brokerWork, ids...)
	held := []driver.Delivery{Await(t, one), Await(t, two)}
	seen := map[string]bool{held[0].ID: true, held[1].ID: true}
	for ctx := c.patience(); len(seen) < len(ids); {
		var d driver.Delivery
		select {
		case d = <-one:
		case d = <-two:
		case <-ctx.Done():
			t.Fatalf("received %d of %d messages", len(seen), len(ids))
		}
		if seen[d.ID] {
			t.Fatalf("message %s came twice", d.ID)
		}
		seen[d.ID] = true
		go d.Ack()
	}
}

func (brokerSuite) CancelFreesThePrefetched(t *testing.T, c *BrokerClient) {
	c.Send(brokerWork, "0", "1", "2")
	first := c.Peer()
	cancelled, consumer := first.Listen(brokerWork, 10)
	held := c.Expect(cancelled, "0")
	other, _ := c.Listen(brokerWork, 10)
	consumer.Cancel()
	consumer.Cancel()

	if got := Await(t, other).ID + Await(t, other).ID; got != "12" && got != "21" {
		t.Errorf("the other consumer got %q, want 1 and 2", got)
	}
	select {
	case d := <-cancelled:
		t.Errorf("message %s came after Cancel", d.ID)
	default:
	}
	c.must("health", first.Health())
	held.Ack()
	c.must("close", first.Close(t.Context()))
	c.roundTrip(brokerWork, other, "last")
}

func (brokerSuite) GivenBackGoesToAnother(t *testing.T, c *BrokerClient) {
	c.Send(brokerWork, "0", "1", "2")
	first := c.Peer()
	deliveries, consumer := first.Listen(brokerWork, 10)
	before, unwanted, after := c.Expect(deliveries, "0"), c.Expect(deliveries, "1"), c.Expect(deliveries, "2")
	consumer.Cancel()
	unwanted.GiveBack()
	before.Ack()
	after.Ack()

	other, _ := c.Listen(brokerWork, 10)
	if again := c.Expect(other, "1"); again.Returns != 1 {
		t.Errorf("it came back with %d returns, want 1", again.Returns)
	}
	c.must("close", first.Close(t.Context()))
	c.roundTrip(brokerWork, other, "last")
}

func (brokerSuite) DelayHoldsOnlyItsMessage(t *testing.T, c *BrokerClient) {
	skipUnless(t, c.Capabilities().Delays, "Delays")
	const short = 300 * time.Millisecond
	c.must("declare", c.Declare(c.patience(), []driver.Queue{brokerWork}, []time.Duration{short}))
	deliveries, _ := c.Listen(brokerWork, 10)
	c.must("publish with an undeclared delay", Await(t, c.Post(driver.Message{To: brokerWork, ID: "later", Delay: time.Hour})))
	m := driver.Message{To: brokerWork, ID: "soon", Headers: map[string]string{"attempt": "2"}}
	for range 2 { // a retry takes the same way again
		start := time.Now()
		m.Delay = short
		c.must("publish", Await(t, c.Post(m)))
		got := c.Expect(deliveries, "soon")
		if waited := time.Since(start); waited < short-time.Millisecond { // brokers count whole milliseconds
			t.Errorf("arrived after %s, want at least %s", waited, short)
		}
		if got.Delay != 0 || got.Returns != 0 || !maps.Equal(got.Headers, m.Headers) {
			t.Errorf("got delay %s, %d returns and headers %v", got.Delay, got.Returns, got.Headers)
		}
		m = got.Message
	}
}

func (brokerSuite) PrefixesAreSeparate(t *testing.T, c *BrokerClient) {
	stranger := ConnectBroker(t, c.broker)
	theirs := stranger.Post(driver.Message{To: brokerWork, ID: "theirs"})
	deliveries, _ := c.Listen(brokerWork, 10)
	c.must("publish", Await(t, theirs))
	c.roundTrip(brokerWork, deliveries, "ours")
	stranger.first(brokerWork, "theirs")
}

func (brokerSuite) PrivateQueueEndsWithItsConn(t *testing.T, c *BrokerClient) {
	c.Send(brokerReplies, "before it exists")
	c.drain()
	owner := c.Peer()
	deliveries, _ := owner.Listen(brokerReplies, 10)
	c.Send(brokerReplies, "unacknowledged")
	if got := c.Expect(deliveries, "unacknowledged"); got.To != brokerReplies {
		t.Errorf("delivery is from %v, want %v", got.To, brokerReplies)
	}
	c.must("close", owner.Close(t.Context()))
	c.Send(brokerReplies, "after it has gone")
	c.drain()

	deliveries, _ = c.Listen(brokerReplies, 10)
	c.roundTrip(brokerReplies, deliveries, "fresh")
}

func (brokerSuite) QueueOfAnotherKindIsRefused(t *testing.T, c *BrokerClient) {
	c.Send(brokerWork, "kept")
	otherKind, peer, ctx := driver.Queue{Name: brokerWork.Name, Kind: driver.Transient}, c.Peer(), c.patience()
	_, consumeErr := peer.Consume(ctx, driver.Source{Queue: otherKind, Prefetch: 1}, make(chan driver.Delivery))
	for _, err := range []error{consumeErr, peer.Declare(ctx, []driver.Queue{otherKind}, nil)} {
		if err == nil || ctx.Err() != nil || !strings.Contains(err.Error(), otherKind.Name) {
			t.Errorf("got %v, want a refusal that names the queue", err)
		}
	}
	c.Listen(brokerQuick, 1)
	if err := Await(t, peer.Post(driver.Message{To: driver.Queue{Name: brokerQuick.Name}})); !errors.Is(err, driver.ErrRefused) {
		t.Errorf("publishing to a transient queue as if it were durable gave %v", err)
	}
	c.must("close", peer.Close(t.Context()))
	c.first(brokerWork, "kept")
}

func (brokerSuite) BadInputHarmsNoOtherMessage(t *testing.T, c *BrokerClient) {
	limits := c.Limits()
	long := strings.Repeat("n", limits.NameSize+1)
	neighbour := c.Post(driver.Message{To: brokerWork, ID: "neighbour"})
	for name, m := range map[string]driver.Message{
		"no queue":         {},
		"long queue name":  {To: driver.Queue{Name: long}},
		"driver's name":    {To: driver.Queue{Name: "~own"}},
		"unknown kind":     {To: driver.Queue{Name: "q", Kind: 200}},
		"long id":          {To: brokerWork, ID: long},
		"long header name": {To: brokerWork, Headers: map[string]string{long: ""}},
		"large headers":    {To: brokerWork, Headers: map[string]string{"h": strings.Repeat("h", limits.HeaderSize)}},
		"delayed topic":    {To: brokerNews, Delay: time.Second},
		"long topic name":  {To: driver.Queue{Name: long, Kind: driver.Topic}},
		"delayed private":  {To: brokerReplies, Delay: time.Second},
	} {
		if Await(t, c.Post(m)) == nil {
			t.Errorf("%s: published", name)
		}
	}
	for name, source := range map[string]driver.Source{
		"no prefetch":     {Queue: brokerWork},
		"large prefetch":  {Queue: brokerWork, Prefetch: limits.Prefetch + 1},
		"topic as queue":  {Queue: brokerNews, Prefetch: 1},
		"long topic name": {Queue: brokerWork, Prefetch: 1, Topic: long},
		"long lock name":  {Queue: brokerWork, Prefetch: 1, Lock: long[len(c.Prefix):]},
	} {
		if _, err := c.Consume(c.patience(), source, make(chan driver.Delivery)); err == nil {
			t.Errorf("%s: consuming", name)
		}
	}
	tooLarge := Await(t, c.Post(driver.Message{To: brokerWork, Body: make([]byte, limits.BodySize+1)}))
	if !errors.As(tooLarge, new(*driver.TooLargeError)) {
		t.Errorf("a body over the limit gave %v, want a TooLargeError", tooLarge)
	}
	c.must("publish", Await(t, neighbour))
	c.first(brokerWork, "neighbour")
}

func (brokerSuite) EndedContextIsNotSent(t *testing.T, c *BrokerClient) {
	deliveries, _ := c.Listen(brokerReplies, 1)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	result := make(chan error, 1)
	c.Publish(ctx, driver.Message{To: brokerReplies, ID: "ended"}, func(err error) { result <- err })
	if err := Await(t, result); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
	c.roundTrip(brokerReplies, deliveries, "next")
}

func (brokerSuite) CloseAnswersEveryPublish(t *testing.T, c *BrokerClient) {
	const count = 200
	results := make(chan error, 2*count)
	for i := range count {
		to := []driver.Queue{brokerWork, brokerReplies, brokerQuick, brokerNews}[i%4]
		c.Publish(t.Context(), driver.Message{To: to}, func(err error) { results <- err })
	}
	c.must("close", c.Close(t.Context()))
	c.must("close again", c.Close(t.Context()))
	if len(results) != count {
		t.Errorf("%d publishes have %d results", count, len(results))
	}
	_, consumeErr := c.Consume(t.Context(), driver.Source{Queue: brokerWork, Prefetch: 1}, make(chan driver.Delivery))
	for name, err := range map[string]error{
		"Health":  c.Health(),
		"Publish": Await(t, c.Post(driver.Message{To: brokerWork})),
		"Declare": c.Declare(t.Context(), []driver.Queue{brokerWork}, nil),
		"Consume": consumeErr,
	} {
		if err == nil {
			t.Errorf("%s succeeds after Close", name)
		}
	}
}

// BrokerBenchmark times a 600-byte message from publish to ack on a durable
// and a transient queue, one at a time and under backlog.
func BrokerBenchmark(b *testing.B, broker driver.Broker) {
	for _, q := range []driver.Queue{{Name: "durable"}, {Name: "transient", Kind: driver.Transient}} {
		for _, inFlight := range []int{1, 16, 256} {
			b.Run(q.Name+"/inflight="+strconv.Itoa(inFlight), func(b *testing.B) {
				c := ConnectBroker(b, broker)
				deliveries, _ := c.Listen(q, max(inFlight, 32))
				m := driver.Message{To: q, ID: strings.Repeat("i", 36), Body: make([]byte, 600)}
				ctx, fail := context.WithCancelCause(b.Context())
				defer fail(nil)
				done := func(err error) {
					if err != nil {
						fail(err)
					}
				}
				for range inFlight - 1 {
					c.Publish(ctx, m, done)
				}
				b.ReportAllocs()
				for b.Loop() {
					c.Publish(ctx, m, done)
					select {
					case d := <-deliveries:
						d.Ack()
					case <-ctx.Done():
						b.Fatal(context.Cause(ctx))
					}
				}
			})
		}
	}
}
