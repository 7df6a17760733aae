package admin_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// It is here, since package rabbit's tests run on a broker without plugins.
func TestRabbitAdminConformance(t *testing.T) {
	t.Parallel()
	server := testserver.ManagedRabbit(t)
	drivertest.Admin(t, rabbit.New(server.URL()), server.ManagementURL(), drivertest.AdminCapabilities{Listing: true, Rates: true})
}

func TestBrokerTroubleDuringAnAction(t *testing.T) {
	t.Parallel()
	r, server := onRabbit(t), testserver.ManagedRabbit(t)
	r.bury(letters(100)...)
	proxy := must(testserver.NewProxy(server.Addr()))
	defer proxy.Close()
	r.config.Broker = rabbit.New(strings.Replace(server.URL(), server.Addr(), proxy.Addr(), 1))
	r.Client = r.connect(patience)

	_, err := r.Delete(r.ctx, dead, admin.Action{Group: "none", Progress: func(admin.Result) { proxy.Cut() }})
	if err == nil {
		t.Fatal("an action outlasted its connection")
	}
	r.equal(len(r.browse(dead).Letters), 100)

	operator := must(amqp.Dial(server.URL()))
	defer operator.Close()
	purge := func(admin.Result) { must(must(operator.Channel()).QueuePurge(r.Prefix()+endpoint+"~dead", false)) }
	if _, err := r.Delete(r.ctx, dead, admin.Action{Group: "none", Progress: purge}); err == nil || !strings.Contains(err.Error(), "took 99 of the 100") {
		t.Fatalf("an action on a queue that was purged gave %v", err)
	}
}

func TestOnEachBroker(t *testing.T) {
	onEachBroker(t, map[string]func(*rig){
		"LookingKeepsTheOrder":     lookingKeepsTheOrder,
		"ManyLookAtOnce":           manyLookAtOnce,
		"LongBox":                  longBox,
		"ReissueContinuesTheFlow":  reissueContinuesTheFlow,
		"ReissueEndsIfAllDieAgain": reissueEndsIfAllDieAgain,
		"SteerAndWatch":            steerAndWatch,
	})
}

func lookingKeepsTheOrder(r *rig) {
	r.equal(r.browse(dead), admin.Listing{Letters: []admin.Letter{}})
	r.bury(letters(100)...)
	first := r.browse(dead)
	r.equal([]any{first.Total, first.Partial, first.Letters[99].TraceID}, []any{100, false, "trace99"})

	must(r.Get(r.ctx, dead, first.Letters[0].ID))
	r.equal(r.browse(dead), first)

	r.SetGrace(patience)
	ctx, giveUp := context.WithCancel(r.ctx)
	if err := r.Walk(ctx, dead, func(admin.Letter, int) { giveUp() }); err != nil && !errors.Is(err, context.Canceled) {
		r.Fatalf("a cancelled walk gave %v", err)
	}
	r.equal(r.browse(dead), first)

	r.equal(must(r.Delete(r.ctx, dead, admin.Action{IDs: []string{first.Letters[2].ID}})).Done, 1)
	r.equal(r.browse(dead).Letters, slices.Delete(first.Letters, 2, 3))
}

func manyLookAtOnce(r *rig) {
	r.bury(letters(60)...)
	want := slices.Sorted(slices.Values(traces(r.browse(dead).Letters)))
	var lookers sync.WaitGroup
	for range 3 {
		client := r.connect(patience)
		lookers.Go(func() {
			for range 2 {
				listing, err := client.Browse(r.ctx, dead)
				if got := slices.Sorted(slices.Values(traces(listing.Letters))); err != nil || !slices.Equal(got, want) {
					r.Errorf("saw %d of %d letters: %v", len(got), len(want), err)
				}
			}
		})
	}
	lookers.Wait()
}

func longBox(r *rig) {
	rare := func(_ *flow.Envelope, c *flow.Cause) { c.Error = "rare" }
	r.bury(slices.Concat(letters(1, rare), letters(2100), letters(2, rare))...)
	listing := r.browse(dead)
	r.equal([]any{len(listing.Letters), listing.Total, listing.Partial}, []any{1000, 2103, true})
	r.equal(r.browse(dead), listing)

	var steps []int
	result := must(r.Delete(r.ctx, dead, admin.Action{Group: listing.Letters[0].Group, Progress: func(so admin.Result) {
		steps = append(steps, so.Examined)
		if len(steps) == 1 { // the box is held
			_, err := r.connect(time.Nanosecond).Browse(r.ctx, dead)
			r.equal(errors.Is(err, admin.ErrBusy), true)
		}
	}}))
	r.equal(result, admin.Result{Examined: 2103, Total: 2103, Done: 3})
	if len(steps) < 3 || !slices.IsSorted(steps) {
		r.Fatalf("progress went %v", steps)
	}
	if _, err := r.Get(r.ctx, dead, listing.Letters[0].ID); !errors.Is(err, admin.ErrNotFound) {
		r.Fatalf("getting a deleted letter gave %v", err)
	}
	listing = r.browse(dead)
	r.equal(must(r.Delete(r.ctx, dead, admin.Action{IDs: []string{listing.Letters[7].ID}})).Done, 1)
	r.equal(r.browse(dead).Total, 2099)
}

func reissueContinuesTheFlow(r *rig) {
	var mended atomic.Bool
	handled := make(chan string, 10)
	handle := func(_ context.Context, _ *mats.Stage, text string) error {
		if !mended.Load() {
			return mats.Refuse(errors.New("broken"))
		}
		handled <- text
		return nil
	}
	node := r.node(func(n *mats.Node) {
		codegen.HostTerminator(n, endpoint, handle, nil)
		codegen.Subscribe(n, "Order.placed", "Mail.confirm", handle, nil)
	})
	to := codegen.NewTerminator[string](node, endpoint)
	r.check(to.Send(r.ctx, "plain"))
	r.check(to.Send(r.ctx, "interactive", mats.Interactive()))
	r.check(to.Send(r.ctx, "non-persistent", mats.NonPersistent(), mats.TimeToLive(10*patience)))
	r.check(codegen.NewTopic[string](node, "Order.placed").Publish(r.ctx, "event", mats.Interactive()))
	mail := admin.Box{Endpoint: "Mail.confirm"}
	r.awaitLetters(3)
	testserver.Eventually(r, "the event to die", func() bool { return r.browse(mail).Total == 1 })

	mended.Store(true)
	r.equal(must(r.Reissue(r.ctx, dead, all)).Done, 3)
	r.equal(must(r.Reissue(r.ctx, mail, all)).Done, 1)
	var got []string
	for range 4 {
		got = append(got, drivertest.Await(r, handled))
	}
	r.equal(slices.Sorted(slices.Values(got)), []string{"event", "interactive", "non-persistent", "plain"})
	r.equal(r.browse(dead).Total+r.browse(mail).Total, 0)
}

func reissueEndsIfAllDieAgain(r *rig) {
	var runs atomic.Int64
	r.node(func(n *mats.Node) {
		codegen.HostTerminator(n, endpoint, func(context.Context, *mats.Stage, int) error {
			runs.Add(1)
			return mats.Refuse(errors.New("again"))
		}, nil)
	})
	r.bury(letters(50)...)
	result := must(r.Reissue(r.ctx, dead, admin.Action{All: true, Progress: func(so admin.Result) {
		testserver.Eventually(r, "the reissued to run", func() bool { return runs.Load() >= int64(so.Done) })
	}}))
	r.equal(result, admin.Result{Examined: 50, Total: 50, Done: 50})
	groups := admin.GroupLetters(r.awaitLetters(50).Letters)
	r.equal([]any{len(groups), groups[0].Pattern, runs.Load()}, []any{1, "again", int64(50)})
}

func steerAndWatch(r *rig) {
	double := func(_ context.Context, _ *mats.Stage, n int) (int, error) { return 2 * n, nil }
	host := func(n *mats.Node) { codegen.HostFunc(n, endpoint, double, nil) }
	one, two := r.node(host), r.node(host)
	both := admin.Audience{Expect: 2}
	state := func(n *mats.Node) string {
		stage := n.Describe().Stages[0]
		return fmt.Sprint(stage.Paused, stage.Concurrency)
	}

	r.equal(len(must(r.Replicas(r.ctx, both))), 2)
	r.equal(must(r.SetConcurrency(r.ctx, endpoint+":Start", 3, both)).OK(), true)
	replica := one.Describe().Replica
	report := must(r.Pause(r.ctx, endpoint, admin.Audience{Node: replica, Expect: 1}))
	r.equal(report, admin.Report{Obeyed: []admin.Answer{{App: "order", Replica: replica, Stages: []string{endpoint}}}, Failed: []admin.Answer{}})
	r.equal([]string{state(one), state(two)}, []string{"true 3", "false 3"})
	r.equal(len(must(r.Resume(r.ctx, endpoint, both)).Obeyed), 2)
	r.equal(state(one), "false 3")

	watcher := r.Watch(r.ctx, 100*time.Millisecond)
	testserver.Eventually(r, "both replicas to count", func() bool { return watcher.Graph().Replicas == 2 })
	for range 3 {
		reply := must(r.Call(r.ctx, admin.Request{Endpoint: endpoint, Data: []byte("21")}))
		r.equal([]string{string(reply.Message.Data), string(reply.Message.Path[0].Data)}, []string{"42", "21"})
	}
	testserver.Eventually(r, "the calls to be counted", func() bool {
		var got []string
		for _, e := range watcher.Graph().Edges {
			got = append(got, fmt.Sprint(e.From, ">", e.To, " ", e.Caller, e.Succeeded))
		}
		return slices.Equal(got, []string{"Order.place>matsctl true 3", "matsctl>Order.place false 3"})
	})

	r.raw.Send(driver.Queue{Name: "Stock.count:Sum"}, "waiting")
	testserver.Eventually(r, "the queues to be listed", func() bool {
		queues := must(r.Queues(r.ctx)).Queues
		return slices.ContainsFunc(queues, func(q admin.Queue) bool { return q.Name == endpoint && q.Consumers == 2 }) &&
			slices.ContainsFunc(queues, func(q admin.Queue) bool { return q.Service == "Stock" && q.Unattended() })
	})
}
