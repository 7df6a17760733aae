package nats_test

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	natsio "github.com/nats-io/nats.go"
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

func TestTopicsAreKeptByInterestOnceTheServerCan(t *testing.T) {
	t.Parallel()
	server := testserver.NATS(t)
	c := drivertest.ConnectBroker(t, nats.New(server.URL()))
	js, stream := streamWith(t, server, c.Prefix+"~topic.>")
	config := stream.CachedInfo().Config
	if js.Conn().ConnectedServerVersion() == "2.9.10" {
		if config.Retention != jetstream.LimitsPolicy || config.MaxAge != 7*24*time.Hour {
			t.Errorf("an old server keeps events by %v, for %v", config.Retention, config.MaxAge)
		}
		return
	}
	events, subscription := c.ListenTo(driver.Source{Queue: work, Prefetch: 1, Topic: news.Name, Paused: true})
	config.Retention, config.MaxAge = jetstream.LimitsPolicy, time.Hour
	_, err := js.UpdateStream(t.Context(), config)
	check(t, err)
	_, err = js.PublishMsg(t.Context(), &natsio.Msg{Subject: c.Prefix + "~topic.in.envelope." + news.Name, Header: natsio.Header{"Mats-Id": {"before"}}})
	check(t, err)

	c.Send(news, "after") // which declares the stream
	subscription.SetPrefetch(1)
	c.Expect(events, "before").Ack()
	c.Expect(events, "after").Ack()
	testserver.Eventually(t, "an empty stream without an age limit", func() bool {
		info, err := stream.Info(t.Context())
		return err == nil && info.State.Msgs == 0 && info.Config.MaxAge == 0
	})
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
