package nats_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/nats"
)

func numbers(n int) (ids []string) {
	for i := range n {
		ids = append(ids, strconv.Itoa(i))
	}
	return ids
}

func TestALockedQueueKeepsItsOrderThroughPauses(t *testing.T) {
	t.Parallel()
	c := drivertest.ConnectBroker(t, nats.New(testserver.NATS(t).URL()))
	c.Send(work, numbers(40)...)
	deliveries, consumer := c.ListenTo(driver.Source{Queue: work, Prefetch: 20, Lock: "lock"})
	for range 15 {
		var held []driver.Delivery
		for _, id := range numbers(20) {
			held = append(held, c.Expect(deliveries, id))
		}
		consumer.SetPrefetch(0)
		for i := range held {
			held[len(held)-1-i].GiveBack()
		}
		consumer.SetPrefetch(20)
	}
}

func TestALockedQueueKeepsItsOrderWhenMessagesAreLostOnTheWay(t *testing.T) {
	t.Parallel()
	server := testserver.NATS(t)
	proxy := newProxy(t, server)
	c := drivertest.ConnectBroker(t, nats.New(proxy.Addr()))
	c.Send(work, numbers(3)...)
	deliveries, consumer := c.ListenTo(driver.Source{Queue: work, Prefetch: 2, Lock: "lock", Paused: true})
	cut := proxy.CutAfter([]byte("MSG.NEXT"))
	consumer.SetPrefetch(2)
	drivertest.Await(t, cut)
	for _, id := range numbers(3) {
		c.Expect(deliveries, id).Ack()
	}
}

// The runtime drops a non-persistent message that has returned, since it may have run.
func TestChangingTheWindowCountsNoReturn(t *testing.T) {
	t.Parallel()
	c := drivertest.ConnectBroker(t, nats.New(testserver.NATS(t).URL()))
	deliveries, consumer := c.Listen(quick, 50)
	for _, id := range numbers(1000) {
		c.Post(driver.Message{To: quick, ID: id})
	}
	for i := range 1000 {
		d := drivertest.Await(t, deliveries)
		if d.Ack(); d.Returns != 0 {
			t.Fatalf("message %s has %d returns", d.ID, d.Returns)
		}
		if i%5 == 0 {
			consumer.SetPrefetch(0)
			consumer.SetPrefetch(50)
		}
	}
}

func TestCloseFailsEveryPublishToASilentServer(t *testing.T) {
	t.Parallel()
	proxy := newProxy(t, testserver.NATS(t))
	c := drivertest.ConnectBroker(t, nats.New(proxy.Addr()))
	c.Send(work, "first")
	proxy.Stall(true)
	var results []<-chan error
	for _, id := range numbers(500) {
		results = append(results, c.Post(driver.Message{To: work, ID: id}))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	check(t, c.Close(ctx))
	for _, result := range results {
		if drivertest.Await(t, result) == nil {
			t.Fatal("a publish succeeded")
		}
	}
}
