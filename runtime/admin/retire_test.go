package admin_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
)

func (r *rig) awaitQueues(names ...string) {
	r.Helper()
	testserver.Eventually(r, "the listing has just the endpoint's queues", func() bool {
		var listed []string
		for _, q := range must(r.Queues(r.ctx)).Queues {
			if q.Endpoint == endpoint {
				listed = append(listed, q.Name)
			}
		}
		return slices.Equal(listed, names)
	})
}

func (r *rig) wantInUse() {
	r.Helper()
	if done, err := r.Retire(r.ctx, endpoint, "oncall"); !errors.Is(err, admin.ErrInUse) || len(done.Queues)+done.Messages > 0 {
		r.Fatalf("got %+v, %v; want a refusal", done, err)
	}
}

func TestRetireQueues(t *testing.T) {
	onEachBroker(t, map[string]func(*rig){
		"subscription": func(r *rig) {
			node := r.node(func(node *mats.Node) {
				codegen.Subscribe(node, "Cart.paid", endpoint, func(context.Context, *mats.Stage, int) error { return nil }, nil)
			})
			paid := codegen.NewTopic[int](r.node(func(*mats.Node) {}), "Cart.paid")
			r.awaitQueues(endpoint, endpoint+"~dead")
			r.check(node.Pause(r.ctx, endpoint))
			for i := range 3 {
				r.check(paid.Publish(r.ctx, i))
			}
			r.wantInUse()
			r.check(node.Stop(r.ctx))

			want := admin.Retirement{Endpoint: endpoint, Queues: []string{endpoint, endpoint + "~dead"}, Messages: 3}
			r.equal(must(r.PlanRetirement(r.ctx, endpoint)), want)
			r.equal(must(r.Retire(r.ctx, endpoint, "oncall")), want)
			r.check(paid.Publish(r.ctx, 4))
			r.awaitQueues()
			_, err := r.Retire(r.ctx, endpoint, "oncall")
			r.equal(errors.Is(err, admin.ErrNotFound), true)
		},
		"endpoint": func(r *rig) {
			to := func(m driver.Message, queue string, kind driver.QueueKind) driver.Message {
				m.To = driver.Queue{Name: queue, Kind: kind}
				return m
			}
			twin, queues := letter(0, withBlob("kept")), []string{endpoint, endpoint + ":Pay", endpoint + "~transient"}
			r.bury(twin, to(twin, queues[0], driver.Durable), to(letter(1, withBlob("gone")), queues[1], driver.Durable),
				to(letter(2), queues[2], driver.Transient), to(letter(3), endpoint+"Other", driver.Durable))
			r.awaitQueues(queues[0], queues[1], endpoint+"~dead", queues[2])
			r.equal(must(r.Retire(r.ctx, endpoint, "oncall")), admin.Retirement{Endpoint: endpoint, Queues: queues, Messages: 3, Dead: 1})
			deliveries, _ := r.raw.Listen(releasedQueue, 1)
			r.equal(r.nextReleased(deliveries), []string{"gone"})
			r.equal(r.browse(dead).Total, 1)
			r.check(r.CheckEndpoint(r.ctx, endpoint+"Other"))
		},
		"consumed by a stranger": func(r *rig) {
			r.raw.Listen(driver.Queue{Name: endpoint}, 1)
			r.awaitQueues(endpoint)
			r.wantInUse()
		},
	})
}
