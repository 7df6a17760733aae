package rabbit_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

const minQueueAge = 1500 * time.Millisecond

var quorum = amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": int64(1_000_000_000)}

func wantSettled(t *testing.T, created time.Time) {
	t.Helper()
	if age := time.Since(created); age < minQueueAge {
		t.Errorf("a queue was used at the age of %s", age)
	}
}

func TestYoungQueueIsNotUsed(t *testing.T) {
	t.Parallel()
	c := connect(t)
	created := time.Now()
	c.Send(work, "m")
	wantSettled(t, created)

	created = time.Now()
	must(t, drivertest.Await(t, c.Post(driver.Message{To: work, Delay: time.Hour})))
	wantSettled(t, created)

	created = time.Now()
	c.Listen(driver.Queue{Name: "other"}, 1)
	wantSettled(t, created)
}

func TestQueueRecreatedByAnotherIsNotUsedYoung(t *testing.T) {
	t.Parallel()
	c := connect(t)
	must(t, c.Declare(t.Context(), []driver.Queue{work}, []time.Duration{time.Hour}))
	c.Send(work, "lost with the queue")
	deleteQueue(t, c.Prefix+work.Name)
	created := time.Now()
	_, err := operator(t).QueueDeclare(c.Prefix+work.Name, true, false, false, false, quorum)
	must(t, err)

	wantError(t, drivertest.Await(t, c.Post(driver.Message{To: work})), "missing")
	c.Send(work, "kept")
	wantSettled(t, created)
	deliveries, _ := c.Listen(work, 1)
	c.Expect(deliveries, "kept")
}

func TestNoMessageForAMissingQueueIsConfirmedAndLost(t *testing.T) {
	t.Parallel()
	c, gone := connect(t), driver.Queue{Name: "gone"}
	must(t, c.Declare(t.Context(), []driver.Queue{work, gone}, nil))
	deleteQueue(t, c.Prefix+gone.Name)

	var kept, doubtful []<-chan error
	for i := range 500 {
		kept = append(kept, c.Post(driver.Message{To: work}))
		doubtful = append(doubtful, c.Post(driver.Message{To: gone, ID: strconv.Itoa(i)}))
	}
	var confirmed []string
	for i := range 500 {
		must(t, drivertest.Await(t, kept[i]))
		if drivertest.Await(t, doubtful[i]) == nil {
			confirmed = append(confirmed, strconv.Itoa(i))
		}
	}
	if len(confirmed) == 500 {
		t.Fatal("no publish failed")
	}
	c.Send(gone, "last")
	deliveries, _ := c.Listen(gone, 1000)
	for _, id := range append(confirmed, "last") {
		c.Expect(deliveries, id)
	}
}

type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

// connectLogged is for trouble that is too brief to poll for. Health and the log share their source.
func connectLogged(t *testing.T) (*drivertest.BrokerClient, lines) {
	t.Helper()
	c, logged := connect(t), make(lines, 10)
	must(t, c.Close(t.Context()))
	var err error
	c.Conn, err = rabbit.New(testserver.Rabbit(t).URL()).Connect(t.Context(), driver.Client{Prefix: c.Prefix, Logger: slog.New(slog.NewTextHandler(logged, nil))})
	must(t, err)
	return c, logged
}

func TestConsumerResumesAfterItsQueueIsDeleted(t *testing.T) {
	t.Parallel()
	c, logged := connectLogged(t)
	deliveries, _ := c.Listen(work, 1)
	deleted := time.Now()
	deleteQueue(t, c.Prefix+work.Name)
	if line := drivertest.Await(t, logged); !strings.Contains(line, work.Name) {
		t.Errorf("it logged %s", line)
	}
	awaitHealthy(t, c)
	wantSettled(t, deleted)
	c.Send(work, "m")
	c.Expect(deliveries, "m")
}

func TestConsumerResumesWhenAPublisherDeclaresItsQueueAgain(t *testing.T) {
	t.Parallel()
	c := connect(t)
	deliveries, _ := c.Listen(work, 1)
	publisher := c.Peer()
	publisher.Send(work, "first")
	c.Expect(deliveries, "first").Ack()
	for _, id := range []string{"a", "b", "c"} { // One round may miss the broker's few weak milliseconds.
		deleteQueue(t, c.Prefix+work.Name)
		testserver.Eventually(t, "publishing to work", func() bool { return <-publisher.Post(driver.Message{To: work, ID: id}) == nil })
		c.Expect(deliveries, id).Ack()
	}
}

func TestDeletedExchangeIsDeclaredAgain(t *testing.T) {
	t.Parallel()
	c := connect(t)
	deliveries, _ := c.Listen(work, 1)
	must(t, operator(t).ExchangeDelete(c.Prefix+"~route", false, false))
	wantError(t, drivertest.Await(t, c.Post(driver.Message{To: work})), "NOT_FOUND")
	c.Send(work, "m")
	c.Expect(deliveries, "m")
}

func TestOrphansDoNotStallADelay(t *testing.T) {
	t.Parallel()
	const delay, orphans = 50 * time.Millisecond, 40 // the broker forwards 32 at a time
	c, gone := connect(t), driver.Queue{Name: "gone"}
	must(t, c.Declare(t.Context(), []driver.Queue{work, gone}, []time.Duration{delay}))
	deleteQueue(t, c.Prefix+gone.Name)
	for range orphans {
		must(t, drivertest.Await(t, c.Post(driver.Message{To: gone, Delay: delay})))
	}
	must(t, drivertest.Await(t, c.Post(driver.Message{To: work, ID: "m", Delay: delay})))
	deliveries, _ := c.Listen(work, 1)
	c.Expect(deliveries, "m")

	channel := operator(t)
	testserver.Eventually(t, "the orphans to be kept", func() bool {
		q, err := channel.QueueDeclarePassive(c.Prefix+"~orphan", true, false, false, false, nil)
		return err == nil && q.Messages == orphans
	})
}

func TestQueueWithOtherArgumentsIsRefused(t *testing.T) {
	t.Parallel()
	c := connect(t)
	_, err := operator(t).QueueDeclare(c.Prefix+work.Name, true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	must(t, err)
	wantError(t, c.Declare(t.Context(), []driver.Queue{work}, nil), "x-delivery-limit")
	wantError(t, drivertest.Await(t, c.Post(driver.Message{To: work})), "x-delivery-limit")
	must(t, c.Health())

	deleteQueue(t, c.Prefix+work.Name)
	testserver.Eventually(t, "publishing to work", func() bool { return <-c.Post(driver.Message{To: work}) == nil })
	must(t, c.Health())
}

func TestForeignHeadersAreMadeSafe(t *testing.T) {
	t.Parallel()
	c := connect(t)
	deliveries, _ := c.Listen(work, 2)
	headers := amqp.Table{
		"number": int64(7), "bytes": []byte("b"), "void": nil, "huge": strings.Repeat("h", 100<<10),
		"CC": []any{"nowhere"}, "x-delivery-count": int64(9),
	}
	must(t, operator(t).Publish("", c.Prefix+work.Name, false, false, amqp.Publishing{MessageId: "m", Headers: headers}))
	d := c.Expect(deliveries, "m")
	if h := d.Headers; d.Returns != 0 || len(h) != 4 || h["number"] != "7" || h["bytes"] != "b" || len(h["huge"]) > 32<<10 {
		t.Errorf("got %d returns and headers %.20v", d.Returns, h)
	}
	must(t, drivertest.Await(t, c.Post(d.Message)))
}

func BenchmarkStartWith900Queues(b *testing.B) {
	for b.Loop() {
		c, results := connect(b), make(chan error)
		for i := range 900 {
			q := driver.Queue{Name: strconv.Itoa(i)}
			if i%3 == 0 {
				q.Kind = driver.Transient
			}
			go func() {
				_, err := c.Consume(b.Context(), driver.Source{Queue: q, Prefetch: 32}, make(chan driver.Delivery))
				results <- err
			}()
		}
		for range 900 {
			must(b, <-results)
		}
	}
}

func TestSubscriptionOverTheQueueLimitHoldsEventsOnlyOnce(t *testing.T) {
	t.Parallel()
	vhost := rand.Text()
	server := testserver.Rabbit(t)
	ctl := func(args ...string) {
		_, err := server.Ctl(t.Context(), args...)
		must(t, err)
	}
	ctl("add_vhost", vhost)
	ctl("set_permissions", "-p", vhost, "guest", ".*", ".*", ".*")
	broker := rabbit.New(server.URL() + vhost)
	c := drivertest.ConnectBroker(t, broker)
	c.ListenTo(driver.Source{Queue: work, Topic: "other", Prefetch: 1})
	c.Send(news, "before")
	ctl("set_vhost_limits", "-p", vhost, `{"max-queues": 0}`)
	admin, err := broker.Admin(driver.Client{Prefix: c.Prefix}, "")
	must(t, err)
	_, err = admin.Delete(t.Context(), work.Name)
	must(t, err)
	testserver.Eventually(t, "the queue to be refused", func() bool { return strings.Contains(fmt.Sprint(c.Health()), "queue limit") })

	send := func() error { return drivertest.Await(t, c.Post(driver.Message{To: news})) }
	testserver.Eventually(t, "the hold to end", func() bool { return send() == nil })
	refusals := map[error]bool{} // each attempt gives an error of its own
	testserver.Eventually(t, "the queue to be refused twice more", func() bool {
		must(t, send())
		refusals[errors.Unwrap(c.Health())] = true
		return len(refusals) > 2
	})
}
