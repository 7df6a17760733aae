package rabbit_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

func TestConsumersResumeAfterRepeatedCuts(t *testing.T) {
	t.Parallel()
	proxy, url := proxied(t)
	c := drivertest.ConnectBroker(t, rabbit.New(url))
	durable, _ := c.Listen(work, 1)
	private, _ := c.Listen(replies, 1)
	c.Send(work, "m")
	c.Send(replies, "r")
	c.Expect(durable, "m")
	c.Expect(private, "r")

	proxy.Refuse(true)
	proxy.Cut()
	awaitUnhealthy(t, c, "publishing")
	wantError(t, drivertest.Await(t, c.Post(driver.Message{To: work})), "publishing")
	cutAgain := proxy.CutAfter([]byte("x-queue-type"))
	proxy.Refuse(false)
	drivertest.Await(t, cutAgain)

	for id, deliveries := range map[string]<-chan driver.Delivery{"m": durable, "r": private} {
		if d := c.Expect(deliveries, id); d.Returns == 0 {
			t.Errorf("message %s came back without returns", id)
		}
	}
	awaitHealthy(t, c)
	c.Send(work, "publishing works again")
}

func TestLateAckSettlesNothingOnANewChannel(t *testing.T) {
	t.Parallel()
	proxy, url := proxied(t)
	c := drivertest.ConnectBroker(t, rabbit.New(url))
	deliveries, _ := c.Listen(work, 1)
	c.Send(work, "m")
	stale := c.Expect(deliveries, "m")
	proxy.Cut()
	c.Expect(deliveries, "m") // with the same tag
	stale.Ack()
	must(t, c.Close(t.Context()))

	deliveries, _ = c.Peer().Listen(work, 1)
	c.Expect(deliveries, "m")
}

func TestSilentConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	proxy, url := proxied(t)
	c := drivertest.ConnectBroker(t, rabbit.New(url+"?heartbeat=5"))
	deliveries, _ := c.Listen(replies, 1)
	c.Send(news, "starts the sender")
	c.Send(replies, "before")
	c.Expect(deliveries, "before")
	proxy.HalfOpen()
	// Too large for the kernel's buffers, so the write itself is stuck.
	wantError(t, drivertest.Await(t, c.Post(driver.Message{To: news, Body: make([]byte, 15<<20)})), "publish")
	c.Expect(deliveries, "before")
	awaitHealthy(t, c)
}

func TestConnectionThatIsSilentFromItsStartIsReplaced(t *testing.T) {
	t.Parallel()
	proxy, url := proxied(t)
	c := drivertest.ConnectBroker(t, rabbit.New(url+"?heartbeat=5", rabbit.Timeout(time.Hour)))
	proxy.HalfOpen()
	testserver.Eventually(t, "a publish to be confirmed", func() bool { return drivertest.Await(t, c.Post(driver.Message{To: replies})) == nil })
}

func TestConfirmsHaveADeadline(t *testing.T) {
	t.Parallel()
	proxy, url := proxied(t)
	c := drivertest.ConnectBroker(t, rabbit.New(url+"?heartbeat=60", rabbit.Timeout(10*time.Second)))
	c.Send(news, "starts the sender")
	proxy.Stall(true)
	var results []<-chan error
	for range 5 {
		results = append(results, c.Post(driver.Message{To: news}))
	}
	for _, result := range results {
		wantError(t, drivertest.Await(t, result), "did not answer")
	}
	wantError(t, c.Health(), "did not answer")
	proxy.Stall(false)
	c.Send(news, "gets its own confirm")
	awaitHealthy(t, c) // the answer to the ping may be noted after the confirm
	must(t, c.Close(t.Context()))
}

func TestStalledBrokerBoundsMemoryAndClose(t *testing.T) {
	t.Parallel()
	proxy, url := proxied(t)
	c := drivertest.ConnectBroker(t, rabbit.New(url+"?heartbeat=60", rabbit.Timeout(time.Hour)))
	c.Send(news, "starts the sender")
	proxy.Stall(true)
	large := driver.Message{To: news, Body: make([]byte, 1<<20)}
	var results []<-chan error
	for range 64 {
		results = append(results, c.Post(large))
	}
	wantError(t, drivertest.Await(t, c.Post(large)), "too much is waiting")
	other := c.Post(driver.Message{To: work})
	if len(other) > 0 {
		t.Errorf("a full sender left no room for another: %v", <-other)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := c.Close(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Close returned %v, want context.DeadlineExceeded", err)
	}
	for _, result := range results {
		if len(result) == 0 || <-result == nil {
			t.Fatal("Close left a publish without an error")
		}
	}
}

// The two faults share a broker, because starting one is slow.
func TestAlarmAndCrash(t *testing.T) {
	t.Parallel()
	server := testserver.OwnRabbit(t)
	c := drivertest.ConnectBroker(t, rabbit.New(server.URL()))
	watermark := func(fraction string) {
		_, err := server.Ctl(t.Context(), "set_vm_memory_high_watermark", fraction)
		must(t, err)
	}
	c.Send(work, "0", "1")

	watermark("0")
	testserver.Eventually(t, "the broker to block publishing", func() bool {
		c.Post(driver.Message{To: replies})
		return c.Health() != nil
	})
	wantError(t, drivertest.Await(t, c.Post(driver.Message{To: work})), "blocked")
	deliveries, _ := c.Listen(work, 1)
	c.Expect(deliveries, "0").Ack()
	c.Expect(deliveries, "1") // so acks get through
	watermark("0.6")
	awaitHealthy(t, c)

	fresh := driver.Queue{Name: "fresh"}
	c.Send(fresh, "confirmed")
	must(t, server.Restart(t.Context()))
	c.Expect(deliveries, "1")
	deliveries, _ = c.Listen(fresh, 1)
	c.Expect(deliveries, "confirmed")
}
