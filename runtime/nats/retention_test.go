package nats_test

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/nats"
)

func streamWith(t *testing.T, server *testserver.NATSServer, subject string) (jetstream.JetStream, jetstream.Stream) {
	t.Helper()
	_, js := connectPlainly(t, server.URL())
	name, err := js.StreamNameBySubject(t.Context(), subject)
	check(t, err)
	stream, err := js.Stream(t.Context(), name)
	check(t, err)
	return js, stream
}

func TestEventsThatAStoppingServerConfirmsAreKept(t *testing.T) {
	t.Parallel()
	server := testserver.OwnNATS(t)
	c := drivertest.ConnectBroker(t, nats.New(server.URL()))
	// Stopping many consumers takes the server a while.
	for i := range 20 {
		c.ListenTo(driver.Source{Queue: driver.Queue{Name: fmt.Sprint("other", i)}, Prefetch: 1, Topic: "other", Paused: true})
	}
	events, subscription := c.ListenTo(driver.Source{Queue: work, Prefetch: 1, Topic: news.Name, Paused: true})
	confirmed := map[string]bool{}
	for i := 0; ; i++ {
		if i == 10 {
			check(t, server.Signal(syscall.SIGTERM))
		}
		err := drivertest.Await(t, c.Post(driver.Message{To: news, ID: fmt.Sprint(i)}))
		if err != nil && i >= 10 {
			break
		}
		check(t, err)
		confirmed[fmt.Sprint(i)] = true
	}
	testserver.Eventually(t, "the server to stop", func() bool { return !server.Running() })
	check(t, server.Restart(t.Context()))
	sendAnyhow(t, c, news, "last")
	subscription.SetPrefetch(100)
	for d := (driver.Delivery{}); d.ID != "last"; d.Ack() {
		d = drivertest.Await(t, events)
		delete(confirmed, d.ID)
	}
	if len(confirmed) > 0 {
		t.Errorf("%d confirmed events never came", len(confirmed))
	}
}

func TestAnEventStaysUntilEverySubscriberHasIt(t *testing.T) {
	t.Parallel()
	server := testserver.NATS(t)
	c := drivertest.ConnectBroker(t, nats.New(server.URL()))
	js, stream := streamWith(t, server, c.Prefix+"~topic.>")
	config := stream.CachedInfo().Config
	if strings.HasPrefix(js.Conn().ConnectedServerVersion(), "2.9.") {
		if config.MaxAge != 7*24*time.Hour {
			t.Errorf("an old server keeps events for %v", config.MaxAge)
		}
		return
	}
	config.Description, config.MaxAge = "aged", time.Hour // as before an upgrade
	_, err := js.UpdateStream(t.Context(), config)
	check(t, err)
	awaitFirst := func(place uint64) {
		testserver.Eventually(t, fmt.Sprint("the stream to begin at ", place, ", without an age limit"), func() bool {
			info, err := stream.Info(t.Context())
			return err == nil && info.State.FirstSeq == place && info.Config.MaxAge == 0
		})
	}

	check(t, c.Mark(t.Context(), "idle"))
	other := driver.Queue{Name: "other", Kind: driver.Topic}
	holding, _ := c.ListenTo(driver.Source{Queue: work, Prefetch: 9, Topic: news.Name})
	paused, subscription := c.ListenTo(driver.Source{Queue: driver.Queue{Name: "paused"}, Prefetch: 9, Topic: other.Name, Paused: true})
	c.Send(news, "1", "2", "3")
	c.Send(other, "4")
	c.Send(news, "5", "6")
	c.Expect(holding, "1").Ack()
	second := c.Expect(holding, "2")
	skipTo(t, holding, "6")
	awaitFirst(2)
	second.Ack()
	awaitFirst(4)
	subscription.SetPrefetch(9)
	c.Expect(paused, "4").Ack()
	awaitFirst(6)
}

func TestALimitOnAQueueRefusesNewMessages(t *testing.T) {
	t.Parallel()
	server := testserver.NATS(t)
	c := drivertest.ConnectBroker(t, nats.New(server.URL()))
	c.Send(work, "first")
	js, stream := streamWith(t, server, c.Prefix+"~queue."+work.Name)
	config := stream.CachedInfo().Config
	config.MaxMsgs = 1
	_, err := js.UpdateStream(t.Context(), config)
	check(t, err)
	if err := drivertest.Await(t, c.Post(driver.Message{To: work, ID: "second"})); !errors.Is(err, driver.ErrStuck) {
		t.Errorf("a message past the limit got %v", err)
	}
	deliveries, _ := c.Listen(work, 1)
	c.Expect(deliveries, "first")
}
