package rabbit_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// The consumers know only one member, as they would behind a load balancer.
func TestQueuesTakeBackWhatADeadMemberDelivered(t *testing.T) {
	cluster, err := testserver.StartRabbitCluster(t.Context(), 3)
	must(t, err)
	t.Cleanup(cluster.Close)
	survivor := drivertest.ConnectBroker(t, rabbit.New(cluster[1].URL()))
	doomed, err := rabbit.New(cluster[0].URL()).Connect(t.Context(), driver.Client{Prefix: survivor.Prefix, Logger: quiet})
	must(t, err)
	defer doomed.Close(t.Context())

	// Each consumer gets all the messages, finishes one and is still running the first.
	const messages = 100
	cases := []struct {
		name      string
		prefetch  int
		change    func(driver.Consumer)
		givesBack bool
	}{
		{"widened", messages, func(c driver.Consumer) { c.SetPrefetch(2 * messages) }, false},
		{"narrowed", 2 * messages, func(c driver.Consumer) { c.SetPrefetch(1) }, false},
		{"paused", 2 * messages, func(c driver.Consumer) { c.SetPrefetch(0) }, true},
		{"cancelled", messages, driver.Consumer.Cancel, true},
	}
	var ids []string
	for i := range messages {
		ids = append(ids, strconv.Itoa(i))
	}
	elsewhere := map[string]<-chan driver.Delivery{}
	var running []driver.Delivery
	for _, c := range cases {
		q, deliveries := driver.Queue{Name: c.name}, make(chan driver.Delivery)
		survivor.Send(q, ids...)
		consumer, err := doomed.Consume(t.Context(), driver.Source{Queue: q, Prefetch: c.prefetch}, deliveries)
		must(t, err)
		var held []driver.Delivery
		for _, id := range ids {
			held = append(held, survivor.Expect(deliveries, id))
		}
		c.change(consumer)
		running = append(running, held[0])
		held[1].Ack()
		elsewhere[c.name], _ = survivor.Listen(q, 2*messages)
		if c.givesBack {
			for _, d := range held[2:] {
				d.GiveBack()
			}
			expectAll(t, c.name, elsewhere[c.name], ids[2:])
		}
	}
	for _, c := range cases {
		testserver.Eventually(t, "the finished message to leave "+c.name, func() bool {
			out, err := cluster[1].Ctl(t.Context(), "list_queues", "--quiet", "name", "messages")
			return err == nil && strings.Contains(out, c.name+"\t"+strconv.Itoa(messages-1))
		})
	}
	if slices.ContainsFunc(running, func(d driver.Delivery) bool { return d.Lost() }) {
		t.Error("a running message was taken back while its member was alive")
	}

	must(t, cluster[0].Kill())
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			want := ids[:1]
			if !c.givesBack {
				want = slices.Concat(want, ids[2:])
			}
			expectAll(t, c.name, elsewhere[c.name], want)
		})
	}
}

// expectAll receives each of the messages once, in any order.
func expectAll(t *testing.T, queue string, deliveries <-chan driver.Delivery, ids []string) {
	t.Helper()
	for missing := slices.Clone(ids); len(missing) > 0; {
		id := drivertest.Await(t, deliveries).ID
		i := slices.Index(missing, id)
		if i < 0 {
			t.Fatalf("%s: message %s came, where %v were missing", queue, id, missing)
		}
		missing = slices.Delete(missing, i, i+1)
	}
}
