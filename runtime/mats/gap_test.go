package mats_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

func TestAnEventThatIsNotHeardIsAGap(t *testing.T) {
	f := localFabric(t)
	node, heard := f.node(), make(chan string, 16)
	codegen.Listen(node, "T.news", func(_ context.Context, text string) {
		if text == "panic" {
			panic("in the handler")
		}
		heard <- text
	}, mats.OnGap(func(ctx context.Context) {
		topic, _ := mats.Running(ctx)
		heard <- "gap in " + topic
		panic("in OnGap") // which must not end the listener
	}))
	codegen.Listen(node, "T.news", func(context.Context, string) {})
	f.start(node)

	news := codegen.NewTopic[string](node, "T.news")
	for cause, publish := range map[string]func() error{
		"a panic":      func() error { return news.Publish(f.ctx, "panic") },
		"another type": func() error { return codegen.NewTopic[int](node, "T.news").Publish(f.ctx, 1) },
		"no envelope": func() error { //nolint:unparam // The table sets the signature.
			f.publish(driver.Message{To: driver.Queue{Name: "T.news", Kind: driver.Topic}, Body: []byte("?")})
			return nil
		},
	} {
		f.check(publish())
		f.check(news.Publish(f.ctx, "next"))
		if first, second := receive(f, heard), receive(f, heard); first != "gap in T.news" || second != "next" {
			t.Fatalf("after %s, the listener got %q and %q", cause, first, second)
		}
	}
	f.eventually("the listener without the option warns", func() bool {
		return strings.Count(f.logs.String(), `level=WARN msg="listener may have missed events"`) == 2
	})
}

// A queueSpy notes the latest queue of a listener to T.news.
type queueSpy struct {
	driver.Broker
	driver.Conn
	queue atomic.Value
}

func (s *queueSpy) Connect(ctx context.Context, client driver.Client) (_ driver.Conn, err error) {
	s.Conn, err = s.Broker.Connect(ctx, client)
	return s, err
}

func (s *queueSpy) Consume(ctx context.Context, source driver.Source, deliveries chan<- driver.Delivery) (driver.Consumer, error) {
	if source.Topic == "T.news" {
		s.queue.Store(source.Queue.Name)
	}
	return s.Conn.Consume(ctx, source, deliveries)
}

// A gapRig is a listener on RabbitMQ, behind a proxy.
type gapRig struct {
	*faultyBroker
	proxy *testserver.Proxy
	spy   *queueSpy
	news  mats.Topic[string]
	gaps  chan struct{}
	// The handler waits for resume after the event "stall".
	resume chan struct{}
	heard  atomic.Value
}

func newGapRig(t *testing.T) *gapRig {
	r := &gapRig{faultyBroker: newFaultyBroker(t, testserver.Rabbit(t)), gaps: make(chan struct{}, 1000), resume: make(chan struct{})}
	proxy, url := behindProxy(t, r.server.URL())
	r.proxy, r.spy = proxy, &queueSpy{Broker: rabbit.New(url)}
	listener, publisher := r.node(withoutStore, func(c *mats.Config) { c.Broker = r.spy }), r.node(withoutStore)
	codegen.Listen(listener, "T.news", func(_ context.Context, text string) {
		if r.heard.Store(text); text == "stall" {
			select {
			case <-r.resume:
			case <-t.Context().Done():
			}
		}
	}, mats.OnGap(func(context.Context) { r.gaps <- struct{}{} }))
	r.start(listener, publisher)
	r.news = codegen.NewTopic[string](publisher, "T.news")
	return r
}

// wantGap waits for a gap, and checks that an event published right then is heard.
func (r *gapRig) wantGap() {
	r.Helper()
	receive(r.fabric, r.gaps)
	r.check(r.news.Publish(r.ctx, "after"))
	r.eventually("the listener hears the next event", func() bool { return r.heard.Load() == "after" })
}

func TestAListenerIsToldOfGapsOnTheBroker(t *testing.T) {
	t.Parallel()
	t.Run("lost connection", func(t *testing.T) {
		r := newGapRig(t)
		r.proxy.Cut()
		r.wantGap()
	})
	t.Run("deleted queue", func(t *testing.T) {
		r := newGapRig(t)
		r.deleteQueue(r.spy.queue.Load().(string))
		r.wantGap()
	})
	t.Run("deleted exchange", func(t *testing.T) {
		r := newGapRig(t)
		r.check(r.operator.ExchangeDelete(r.prefix+"~topic", false, false))
		receive(r.fabric, r.gaps)
		// Publishers hold events back for some seconds, so this one goes past them.
		event := envelopeWith("T.news", `,"event":true,"data":"after"`)
		r.check(r.operator.Publish(r.prefix+"~topic", r.prefix+"T.news", false, false, amqp.Publishing{Body: event.Body}))
		r.eventually("the listener hears the next event", func() bool { return r.heard.Load() == "after" })
	})
	t.Run("length limit", func(t *testing.T) {
		r := newGapRig(t)
		must(r.server.Ctl(r.ctx, "set_policy", r.prefix, "^"+r.prefix, `{"max-length": 5}`))
		r.check(r.news.Publish(r.ctx, "stall"))
		event := envelopeWith("T.news", `,"event":true,"data":"backlog"`)
		event.To.Kind = driver.Topic
		r.publish(slices.Repeat([]driver.Message{event}, 300)...) // more than it fetches ahead
		close(r.resume)
		r.wantGap()
	})
}
