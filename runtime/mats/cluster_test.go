package mats_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// The first member holds every classic queue, since the nodes connect to it.
func TestCallsListenersAndDeploysOutliveAMemberOfTheBroker(t *testing.T) {
	f := localFabric(t)
	cluster, err := testserver.StartRabbitCluster(f.ctx, 3)
	testserver.Require(t, err)
	t.Cleanup(cluster.Close)
	f.broker = rabbit.New(cluster[0].URL(), rabbit.Fallback(cluster[1].URL(), cluster[2].URL()))
	callee, caller := f.node(), f.node(withoutStore)
	running, release := make(chan struct{}, 10), make(chan struct{})
	echo := func(_ context.Context, _ *mats.Stage, text string) (string, error) {
		if text == "under way" {
			running <- struct{}{}
			<-release
		}
		return text, nil
	}
	hostFunc(callee, "T.echo", echo)
	var ranBefore atomic.Bool
	held := hostTerminator(callee, "T.held", func(ctx context.Context, s *mats.Stage, text string) error {
		if text == "held" && !ranBefore.Swap(true) {
			running <- struct{}{}
			<-release
			return errors.New("it has to come again")
		}
		return note(ctx, s.Tx(), text)
	})
	var heard atomic.Bool
	mats.Listen(caller, "T.news", func(context.Context, string) { heard.Store(true) })
	f.start(callee, caller)
	endpoint := mats.NewEndpoint[string, string](caller, "T.echo")
	underWay := make(chan error, 1)
	go func() {
		_, err := endpoint.Call(f.ctx, "under way")
		underWay <- err
	}()
	receive(f, running)
	// A pause replaces the consumer that the running message came from.
	f.check(held.Send(f.ctx, "held"))
	receive(f, running)
	f.check(errors.Join(callee.Pause(f.ctx, "T.held"), callee.Resume(f.ctx, "T.held"), held.Send(f.ctx, "next")))
	f.wantNotes("next")

	f.check(cluster[0].Kill())
	f.wantError(receive(f, underWay), "lost the queue for this node's replies")
	close(release)
	f.wantReply(endpoint, "after", "after")
	f.wantNotes("next", "held")
	f.eventually("the listener hears again", func() bool {
		ctx, cancel := context.WithTimeout(f.ctx, 5*time.Second)
		defer cancel()
		return mats.NewTopic[string](callee, "T.news").Publish(ctx, "") == nil && heard.Load()
	})
	f.wantHealth(caller, "ok")
	f.wantHealth(callee, "ok")
	f.wantNothingLeft()
	f.eventually("the log tells what is missing", func() bool { return strings.Contains(f.logs.String(), "non-persistent queue") })

	replica := f.node(func(c *mats.Config) { c.Broker = rabbit.New(cluster[2].URL()) })
	hostFunc(replica, "T.echo", echo)
	f.start(replica)
	f.wantHealth(replica, "ok")
}
