package mats_test

import (
	"context"
	"errors"
	"net/url"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// An audience is two subscriptions and a listener of the topic T.news, on two nodes.
type audience struct {
	*fabric
	nodes [2]*mats.Node
	heard sync.Map
	want  []string
}

func newAudience(f *fabric, adjust ...func(*mats.Config)) *audience {
	a := &audience{fabric: f}
	for i, id := range []string{"T.a", "T.b"} {
		a.nodes[i] = f.node(adjust...)
		codegen.Subscribe(a.nodes[i], "T.news", id, func(ctx context.Context, s *mats.Stage, text string) error {
			return note(ctx, s.Tx(), id+" "+text)
		}, nil)
	}
	codegen.Listen(a.nodes[0], "T.news", func(_ context.Context, text string) { a.heard.Store(text, true) })
	f.start(a.nodes[:]...)
	return a
}

// commit publishes events in a transaction.
func (a *audience) commit(node *mats.Node, texts ...string) {
	a.check(node.Transact(a.ctx, func(ctx context.Context, _ mats.Tx) (err error) {
		for _, text := range texts {
			err = errors.Join(err, codegen.NewTopic[string](node, "T.news").Publish(ctx, text))
		}
		return err
	}))
}

// publish sends an event directly, and waits for the broker.
func (a *audience) publish(node *mats.Node, text string) {
	a.check(codegen.NewTopic[string](node, "T.news").Publish(a.ctx, text))
}

func (a *audience) wantEvents(texts ...string) {
	a.Helper()
	for _, text := range texts {
		a.want = append(a.want, "T.a "+text, "T.b "+text)
	}
	a.wantNotes(a.want...)
	for _, text := range texts {
		a.eventually("the listener hears "+text, func() bool { _, heard := a.heard.Load(text); return heard })
	}
}

func TestEventsOutliveTheBrokersTopicExchange(t *testing.T) {
	f := newFaultyBroker(t, testserver.Rabbit(t))
	a, first, second := newAudience(f.fabric), f.node(), f.node()
	f.start(first, second)
	a.publish(first, "first")
	a.publish(second, "second")
	a.wantEvents("first", "second")

	f.check(a.nodes[1].Pause(f.ctx, "T.b"))
	f.check(f.operator.ExchangeDelete(f.prefix+"~topic", false, false))
	// So no publisher finds it missing.
	f.check(f.operator.ExchangeDeclare(f.prefix+"~topic", amqp.ExchangeDirect, true, false, false, false, nil))
	a.commit(first, numbered(20)...)
	a.publish(second, "direct")
	f.check(a.nodes[1].Resume(f.ctx, "T.b"))
	a.wantEvents(append(numbered(20), "direct")...)
}

func TestSubscriptionGetsItsBindingBack(t *testing.T) {
	f := newFaultyBroker(t, testserver.Rabbit(t))
	a := newAudience(f.fabric)
	f.check(f.operator.QueueUnbind(f.prefix+"T.a", f.prefix+"T.news", f.prefix+"~topic", nil))
	f.check(a.nodes[1].Pause(f.ctx, "T.b"))
	f.deleteQueue("T.b")
	must(f.operator.QueueDeclare(f.prefix+"T.b", true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": int64(1e9)}))
	f.eventually("both are bound again", func() bool {
		a.publish(a.nodes[0], "probe")
		return f.count("notes") > 0 && must(f.operator.QueueDeclarePassive(f.prefix+"T.b", true, false, false, false, nil)).Messages > 0
	})
}

// There is only one node, since another might still be timing the hold of a new system.
func TestEventsWaitForTheNewQueueOfASubscription(t *testing.T) {
	f := newFaultyBroker(t, testserver.Rabbit(t))
	node := f.node()
	codegen.Subscribe(node, "T.news", "T.a", func(ctx context.Context, s *mats.Stage, text string) error {
		return note(ctx, s.Tx(), text)
	}, nil)
	f.start(node)
	news := codegen.NewTopic[string](node, "T.news")
	f.check(news.Publish(f.ctx, "before"))
	f.wantNotes("before")

	deleted := time.Now()
	f.deleteQueue("T.a")
	f.wantHealth(node, "T.a")
	f.eventually("there is a new queue", func() bool {
		conn := must(amqp.Dial(f.server.URL()))
		defer conn.Close()
		_, err := must(conn.Channel()).QueueDeclarePassive(f.prefix+"T.a", true, false, false, false, nil)
		return err == nil
	})
	f.check(news.Publish(f.ctx, "while it is young"))
	if held := time.Since(deleted); held < 5*time.Second {
		f.Errorf("events were held back for only %v", held)
	}
	f.wantNotes("before", "while it is young")
}

// A virtual host that is made anew is as empty as a broker that has lost its disk.
func TestEventsWaitForSubscribersOfAnEmptyBroker(t *testing.T) {
	t.Parallel()
	server := testserver.Rabbit(t)
	f := newFabric(t, nil, must(postgres.Open(testserver.Postgres(t))))
	address := must(url.Parse(server.URL()))
	address.Path = "/" + f.prefix
	create := func() {
		must(server.Ctl(f.ctx, "add_vhost", f.prefix))
		must(server.Ctl(f.ctx, "set_permissions", "-p", f.prefix, address.User.Username(), ".*", ".*", ".*"))
	}
	create()
	f.broker = rabbit.New(address.String())
	proxy, proxied := behindProxy(t, address.String())
	a, publisher := newAudience(f, func(c *mats.Config) { c.Broker = rabbit.New(proxied) }), f.node()
	f.start(publisher)
	a.publish(publisher, "before")
	a.wantEvents("before")

	proxy.Refuse(true)
	proxy.Cut()
	must(server.Ctl(f.ctx, "delete_vhost", f.prefix))
	f.wantHealth(publisher, "rabbitmq")
	create()
	f.wantHealth(publisher, "ok")
	a.commit(publisher, numbered(20)...)
	f.eventually("the publisher has tried them again", func() bool {
		return f.count("mats_outbox WHERE claims = 0") == 0
	})
	proxy.Refuse(false)
	a.wantEvents(numbered(20)...)
}
