package mats_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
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
	// A stage that is slow and has a backlog is one whose prefetch would otherwise change.
	var busy atomic.Int32
	slow := hostTerminator(callee, "T.slow", func(ctx context.Context, s *mats.Stage, text string) error {
		busy.Add(1)
		<-release
		return note(ctx, s.Tx(), text)
	})
	var heard atomic.Bool
	codegen.Listen(caller, "T.news", func(context.Context, string) { heard.Store(true) })
	f.start(callee, caller)
	endpoint := codegen.NewEndpoint[string, string](caller, "T.echo")
	underWay := make(chan error, 1)
	go func() {
		_, err := endpoint.Call(f.ctx, "under way")
		underWay <- err
	}()
	receive(f, running)
	f.sendAll(slow, numbered(40)...)
	f.eventually("the slow stage holds its whole backlog", func() bool {
		return int(busy.Load())+callee.Describe().Stages[1].Waiting == 40
	})

	f.check(cluster[0].Kill())
	f.wantError(receive(f, underWay), "lost the queue for this node's replies")
	close(release)
	f.wantReply(endpoint, "after", "after")
	f.wantNotes(numbered(40)...)
	f.eventually("the listener hears again", func() bool {
		ctx, cancel := context.WithTimeout(f.ctx, 5*time.Second)
		defer cancel()
		return codegen.NewTopic[string](callee, "T.news").Publish(ctx, "") == nil && heard.Load()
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
