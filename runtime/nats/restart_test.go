package nats_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/nats"
)

// A member goes wrong only if a stream catches up before its consumer starts, which many busy queues make likely.
func TestAMemberLearnsWhatWasDeliveredWhileItWasDown(t *testing.T) {
	t.Parallel()
	cluster, err := testserver.StartNATSCluster(t.Context(), 3)
	testserver.Require(t, err)
	defer cluster.Close()
	nc, js := connectPlainly(t, cluster[0].URL())
	if clusterIsRefused(nc) {
		t.Skip("a cluster of this version is refused")
	}
	c, member := drivertest.ConnectBroker(t, nats.New(cluster[0].URL())), cluster[2]
	type queue struct {
		to               driver.Queue
		stream, consumer string
		deliveries       <-chan driver.Delivery
		first, held      driver.Delivery
	}
	queues := make([]*queue, 12)
	for i := range queues {
		source := driver.Source{Queue: driver.Queue{Name: fmt.Sprint("queue", i)}, Prefetch: 50}
		if i%3 == 0 {
			source.Topic = fmt.Sprint("topic", i)
		}
		q := &queue{to: source.Queue, consumer: "work"}
		q.deliveries, _ = c.ListenTo(source)
		q.stream, err = js.StreamNameBySubject(t.Context(), c.Prefix+"~queue."+q.to.Name)
		check(t, err)
		if source.Topic != "" { // A subscription's consumer is named as its own stream is.
			q.to, q.consumer = driver.Queue{Name: source.Topic, Kind: driver.Topic}, q.stream
			q.stream, err = js.StreamNameBySubject(t.Context(), c.Prefix+"~topic.>")
			check(t, err)
		}
		queues[i] = q
	}
	lead := func(to *testserver.NATSServer) {
		placement := fmt.Appendf(nil, `{"placement":{"preferred":%q}}`, to.Name())
		for _, q := range queues {
			for _, api := range [][2]string{{"STREAM", q.stream}, {"CONSUMER", q.stream + "." + q.consumer}} {
				testserver.Eventually(t, "a change of leader", func() bool {
					info, err := nc.Request("$JS.API."+api[0]+".INFO."+api[1], nil, time.Second)
					if err == nil && strings.Contains(string(info.Data), `"leader":"`+to.Name()) {
						return true
					}
					_, _ = nc.Request("$JS.API."+api[0]+".LEADER.STEPDOWN."+api[1], placement, time.Second)
					return false
				})
			}
		}
	}
	pass := func(q *queue, n int) {
		c.Send(q.to, slices.Repeat([]string{"passing"}, n)...)
		for range n {
			c.Expect(q.deliveries, "passing").Ack()
		}
	}
	lead(cluster[0])
	for _, q := range queues {
		c.Send(q.to, "first")
		q.first = c.Expect(q.deliveries, "first")
	}
	for _, q := range queues {
		pass(q, 20) // Meanwhile the member stores the first delivery.
	}
	check(t, member.Kill())
	for _, q := range queues {
		c.Send(q.to, "held")
		q.held = c.Expect(q.deliveries, "held")
		for range 400 { // The leader replaces its log with a snapshot.
			pass(q, 1)
		}
		q.first.Ack()
	}
	check(t, member.Restart(t.Context()))
	for range 50 {
		for _, q := range queues {
			pass(q, 1)
		}
	}
	lead(member)
	for _, q := range queues {
		q.held.GiveBack()
	}
	for _, q := range queues {
		skipTo(t, q.deliveries, "held")
	}
}
