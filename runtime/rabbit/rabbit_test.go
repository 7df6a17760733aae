package rabbit_test

import (
	"log/slog"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

var (
	work    = driver.Queue{Name: "Order.place"}
	replies = driver.Queue{Name: "replies", Kind: driver.Private}
	quick   = driver.Queue{Name: "quick", Kind: driver.Transient}
	quiet   = slog.New(slog.DiscardHandler)
	news    = driver.Queue{Name: "news", Kind: driver.Topic}
)

func TestMain(m *testing.M) { testserver.Main(m) }

func TestConformance(t *testing.T) {
	t.Parallel()
	drivertest.Broker(t, rabbit.New(testserver.Rabbit(t).URL()), driver.Capabilities{Delays: true, Locks: true, Plain: true})
}

func TestNamesThatTheBrokerCannotTakeAreRefused(t *testing.T) {
	t.Parallel()
	c := connect(t)
	for _, name := range []string{"CC", "BCC", "x-death"} {
		wantError(t, drivertest.Await(t, c.Post(driver.Message{To: work, Headers: map[string]string{name: "q"}})), "reserved for the broker")
	}
	lock := strings.Repeat("n", c.Limits().NameSize-len(c.Prefix)) // which leaves no room for "~lock."
	_, err := c.Consume(t.Context(), driver.Source{Queue: work, Prefetch: 1, Lock: lock}, nil)
	wantError(t, err, "is over 255 bytes")
}

func BenchmarkPublishConsumeAck(b *testing.B) {
	drivertest.BrokerBenchmark(b, rabbit.New(testserver.Rabbit(b).URL()))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func connect(t testing.TB) *drivertest.BrokerClient {
	t.Helper()
	return drivertest.ConnectBroker(t, rabbit.New(testserver.Rabbit(t).URL()))
}

// proxied returns a proxy to the shared broker, and the URL that leads through it.
func proxied(t *testing.T) (proxy *testserver.Proxy, url string) {
	t.Helper()
	server := testserver.Rabbit(t)
	proxy, err := testserver.NewProxy(server.Addr())
	must(t, err)
	t.Cleanup(proxy.Close)
	return proxy, strings.Replace(server.URL(), server.Addr(), proxy.Addr(), 1)
}

// operator returns a channel to the shared broker that bypasses the driver.
func operator(t testing.TB) *amqp.Channel {
	t.Helper()
	conn, err := amqp.Dial(testserver.Rabbit(t).URL())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	channel, err := conn.Channel()
	must(t, err)
	return channel
}

func deleteQueue(t *testing.T, name string) {
	t.Helper()
	_, err := operator(t).QueueDelete(name, false, false, false)
	must(t, err)
}

func awaitHealthy(t *testing.T, c driver.Conn) {
	t.Helper()
	testserver.Eventually(t, "health to be good", func() bool { return c.Health() == nil })
}

func awaitUnhealthy(t *testing.T, c driver.Conn, text string) {
	t.Helper()
	testserver.Eventually(t, "health to mention "+text, func() bool {
		err := c.Health()
		return err != nil && strings.Contains(err.Error(), text)
	})
}
