package matstest

import (
	"context"
	"slices"
	"sync"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/memory"
)

// broker is a memory broker that keeps count of what is under way, records what
// passes, and goes by the fabric's clock.
type broker struct {
	memory driver.Broker
	// out carries every publish, so that delayed ones outlive their nodes.
	out   driver.Conn
	clock *clock
	// promptRetries is bounded, so that mats.UntilSuccessful does not spin.
	promptRetries int
	// maxMessageSize is zero for the memory broker's own.
	maxMessageSize int

	mu sync.Mutex
	// updates counts the signs of life.
	updates int
	unacked map[driver.Queue]int
	// fetching counts consumers. It keeps a zero for a queue that a node has ceased to consume.
	fetching map[driver.Queue]int
	topics   map[string][]driver.Queue
	// held has an entry for each fake that is not answering.
	held map[string][]driver.Message
	journal
}

func newBroker(clock *clock, prefix string) *broker {
	inner := memory.New()
	out, _ := inner.Connect(context.Background(), driver.Client{Prefix: prefix}) // fails only if the context ends
	return &broker{
		memory:        inner,
		out:           out,
		clock:         clock,
		promptRetries: 10,
		unacked:       map[driver.Queue]int{},
		fetching:      map[driver.Queue]int{},
		topics:        map[string][]driver.Queue{},
		held:          map[string][]driver.Message{},
		journal:       journal{bodies: map[carriage]bool{}, known: map[messageKey]bool{}, failures: map[string]*flow.Failure{}},
	}
}

func (b *broker) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	b.updates++
}

func (b *broker) Connect(ctx context.Context, client driver.Client) (driver.Conn, error) {
	inner, err := b.memory.Connect(ctx, client)
	return conn{inner, b}, err
}

func (c conn) Limits() driver.Limits {
	limits := c.Conn.Limits()
	if size := c.broker.maxMessageSize; size > 0 {
		limits.BodySize, limits.BodySetting = size, "matstest.MaxMessageSize"
	}
	return limits
}

func (b *broker) publish(m driver.Message) (err error) {
	b.update(func() { err = b.route(m) })
	return err
}

// route needs b.mu.
func (b *broker) route(m driver.Message) error {
	if m.To.Name == flow.ReleasedBlobsQueue {
		if b.fetching[m.To] == 0 { // it is no mistake of the test's that no node has blobs
			return nil
		}
		return b.enqueue(m)
	}
	e, err := flow.Decode(m.Body)
	if err != nil {
		return err
	}
	b.record(m, e)
	delay := m.Delay
	m.Delay, m.TimeToLive = 0, 0 // both would go by real time; a node drops what has expired
	held, holding := b.held[e.To]
	switch {
	case isDead(m), e.To == callerID, flow.EndpointOf(e.From) == aloneID:
		// The journal is their only reader.
	case delay > 0 && flow.Attempts(m.Headers) > b.promptRetries:
		b.clock.At(b.clock.Now().Add(delay), func() { _ = b.publish(m) }) // its queue has taken it before
	case holding && !e.Event:
		b.held[e.To] = append(held, m)
	default:
		return b.enqueue(m)
	}
	return nil
}

// enqueue needs b.mu, which keeps an acknowledgement from being counted first.
func (b *broker) enqueue(m driver.Message) (err error) {
	b.out.Publish(context.Background(), m, func(result error) { err = result }) // done before it returns
	if err != nil {
		return err
	}
	queues := []driver.Queue{m.To}
	if m.To.Kind == driver.Topic {
		queues = b.topics[m.To.Name]
	}
	for _, q := range queues {
		b.unacked[q]++
	}
	return nil
}

type conn struct {
	driver.Conn
	broker *broker
}

// Capabilities leave out plain messages, since a fabric has no clients in other languages.
func (c conn) Capabilities() driver.Capabilities {
	has := c.Conn.Capabilities()
	has.Plain = false
	return has
}

func (c conn) Publish(ctx context.Context, m driver.Message, done func(error)) {
	err := ctx.Err()
	if err == nil {
		err = c.broker.publish(m)
	}
	done(err)
}

func (c conn) Consume(ctx context.Context, source driver.Source, deliveries chan<- driver.Delivery) (_ driver.Consumer, err error) {
	b, q := c.broker, source.Queue
	incoming := make(chan driver.Delivery)
	counted := &consumer{broker: b, queue: q}
	b.update(func() {
		if counted.inner, err = c.Conn.Consume(ctx, source, incoming); err != nil {
			return
		}
		counted.count(!source.Paused)
		if source.Topic != "" && !slices.Contains(b.topics[source.Topic], q) {
			b.topics[source.Topic] = append(b.topics[source.Topic], q)
		}
	})
	if err != nil {
		return nil, err
	}
	stop := make(chan struct{})
	var forwarding sync.WaitGroup
	forwarding.Go(func() {
		for d := range incoming {
			select {
			case deliveries <- b.counted(d):
			case <-stop:
				d.GiveBack()
			}
		}
	})
	counted.cancel = sync.OnceFunc(func() {
		counted.inner.Cancel()
		close(stop)
		close(incoming)
		forwarding.Wait()
		b.update(func() { counted.count(false) })
	})
	return counted, nil
}

// A consumer counts as one of its queue's while it is fetching.
type consumer struct {
	broker *broker
	queue  driver.Queue
	inner  driver.Consumer
	cancel func()
	share  int // of the count
}

func (c *consumer) Cancel() { c.cancel() }

func (c *consumer) SetPrefetch(n int) {
	c.broker.update(func() { c.count(n > 0) })
	c.inner.SetPrefetch(n)
}

// count needs the broker's lock.
func (c *consumer) count(fetching bool) {
	c.broker.fetching[c.queue] -= c.share
	if c.share = 0; fetching {
		c.share = 1
	}
	c.broker.fetching[c.queue] += c.share
}

// counted returns d with an acknowledgement that is counted.
func (b *broker) counted(d driver.Delivery) driver.Delivery {
	ack := d.Ack
	d.Ack = func() {
		b.update(func() {
			if d.Lost() {
				return
			}
			ack()
			if b.unacked[d.To]--; b.unacked[d.To] == 0 {
				delete(b.unacked, d.To)
			}
		})
	}
	return d
}
