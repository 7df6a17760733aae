package mats_test

import (
	"context"
	"errors"
	"testing"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
)

func subscribeNoter(node *mats.Node, id string, options ...mats.HostOption) {
	codegen.Subscribe(node, "T.news", id, func(ctx context.Context, s *mats.Stage, event string) error {
		if event == "flaky" && id == "T.mail" && s.Info().Attempt == 1 {
			return errors.New("only this subscription runs again")
		}
		return note(ctx, s.Tx(), id+" "+event)
	}, append(options, quickRetry))
}

func TestEventsReachEachSubscriptionOnceAndEveryListener(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		heard := make(chan string, 100)
		replica := func(name string) *mats.Node {
			node := f.node()
			subscribeNoter(node, "T.mail")
			subscribeNoter(node, "T.audit")
			codegen.Listen(node, "T.news", func(_ context.Context, event string) {
				heard <- name + " " + event
				panic("a listener's panic drops only that event")
			})
			f.start(node)
			return node
		}
		wantHeard := func(want ...string) {
			f.Helper()
			missing := map[string]bool{}
			for _, event := range want {
				missing[event] = true
			}
			for len(missing) > 0 {
				event := receive(f, heard)
				if delete(missing, event); event == "c while down" {
					f.Error("a listener heard what was published before it started")
				}
			}
		}
		publisher := f.node()
		shouter := hostFunc(publisher, "T.shout", shout)
		f.start(publisher)
		news := codegen.NewTopic[string](publisher, "T.news")
		f.check(news.Publish(f.ctx, "to nobody"))

		a, b := replica("a"), replica("b")
		f.check(news.Publish(f.ctx, "flaky"))
		f.wantError(publisher.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error {
			return errors.Join(news.Publish(ctx, "rolled back"), errors.New("no"))
		}), "no")
		f.check(shouter.Request(f.ctx, "reply", news.ReplyTo()))
		wantHeard("a flaky", "b flaky", "a REPLY", "b REPLY")
		want := []string{"T.mail flaky", "T.audit flaky", "T.mail REPLY", "T.audit REPLY"}
		f.wantNotes(want...)
		f.check(shouter.Request(f.ctx, "", news.ReplyTo()))
		f.wantDead("T.shout", "failure", "0", "empty")

		f.check(errors.Join(a.Stop(f.ctx), b.Stop(f.ctx), news.Publish(f.ctx, "while down")))
		replica("c")
		f.check(news.Publish(f.ctx, "after"))
		wantHeard("c after")
		f.wantNotes(append(want, "T.mail while down", "T.audit while down", "T.mail after", "T.audit after")...)
	})
}

func TestSingleActiveHandsOverWhenItsReplicaGoes(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		replica := func(name string) *mats.Node {
			node := f.node()
			hostTerminator(node, "T.solo", func(ctx context.Context, s *mats.Stage, _ string) error {
				return note(ctx, s.Tx(), name)
			}, mats.SingleActive())
			f.start(node)
			return node
		}
		active, standby := replica("active"), replica("standby")
		f.check(standby.Health())
		solo := codegen.NewTerminator[string](standby, "T.solo")
		for _, options := range [][]mats.SendOption{nil, nil, {mats.Interactive()}, {mats.Interactive()}} {
			f.check(solo.Send(f.ctx, "", options...))
		}
		f.wantNotes("active", "active", "active", "active")
		f.check(errors.Join(active.Stop(f.ctx), solo.Send(f.ctx, "")))
		f.wantNotes("active", "active", "active", "active", "standby")
	})
}

func TestFabricsInOneProcessDoNotInterfere(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		var nodes []*mats.Node
		for _, prefix := range []string{"a.", "b."} { // on one broker, and even on one database
			node := f.node(func(c *mats.Config) { c.Prefix += prefix })
			hostApproval(node, patience)
			codegen.Subscribe(node, "T.news", "T.mail", func(ctx context.Context, s *mats.Stage, event string) error {
				return note(ctx, s.Tx(), prefix+event)
			}, nil)
			nodes = append(nodes, node)
		}
		f.start(nodes...)
		for i, node := range nodes {
			f.check(codegen.NewTopic[string](node, "T.news").Publish(f.ctx, numbered(2)[i], mats.IdempotencyKey("same"), mats.After(1)))
			f.check(codegen.NewTerminator[string](node, "T.approve").Send(f.ctx, "same"))
		}
		f.eventually("both wait", func() bool { return f.count("mats_waits") == 2 })
		f.check(errors.Join(resume(f.ctx, nodes[0], "same", "a"), resume(f.ctx, nodes[1], "same", "b")))
		f.wantNotes("a.0", "b.1", "same a", "same b")
	})
}

func TestOneDatabaseAndPrefixCannotServeTwoBrokers(t *testing.T) {
	f := localFabric(t)
	elsewhere := func(c *mats.Config) { c.Broker = memory.New() }
	first := f.node()
	f.start(first, f.node(elsewhere, func(c *mats.Config) { c.Prefix = "other." }))
	f.wantError(f.node(elsewhere).Start(f.ctx), "give one its own Config.Prefix")
	f.check(first.Stop(f.ctx))
	f.start(f.node(elsewhere))
}

func TestStopEndsAListenersCallToItsOwnNode(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	endpoint := hostFunc(node, "T.shout", shout)
	listening, result := make(chan struct{}), make(chan error, 1)
	codegen.Listen(node, "T.news", func(ctx context.Context, text string) {
		close(listening)
		_, err := endpoint.Call(ctx, text)
		result <- err
	})
	f.start(node)
	f.check(node.Pause(f.ctx, "T.shout"))
	f.check(codegen.NewTopic[string](node, "T.news").Publish(f.ctx, "hello"))
	receive(f, listening)
	f.check(node.Stop(f.ctx))
	if err := receive(f, result); !errors.Is(err, mats.ErrNotRunning) {
		t.Errorf("the Call gave %v", err)
	}
}

func TestSingleActiveKeepsItsOrderThroughHandovers(t *testing.T) {
	f := serverFabric(t)
	handled := make(chan string, 20)
	sender, active := f.node(), f.node()
	hostTerminator(active, "T.solo", func(_ context.Context, _ *mats.Stage, text string) error {
		handled <- text
		return nil
	}, mats.SingleActive(), mats.Concurrency(1))
	f.start(sender)
	for _, text := range numbered(cap(handled)) {
		f.check(codegen.NewTerminator[string](sender, "T.solo").Send(f.ctx, text))
	}
	for range 3 { // each of these fetches them all, and gives them back
		conn, deliveries := f.conn(), make(chan driver.Delivery, cap(handled))
		must(conn.Consume(f.ctx, driver.Source{Queue: driver.Queue{Name: "T.solo"}, Prefetch: cap(handled)}, deliveries))
		for range cap(handled) {
			receive(f, deliveries)
		}
		f.check(conn.Close(f.ctx))
	}
	f.start(active)
	for _, want := range numbered(cap(handled)) {
		if got := receive(f, handled); got != want {
			t.Fatalf("%s came in the place of %s", got, want)
		}
	}
}
