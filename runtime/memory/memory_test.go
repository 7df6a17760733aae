package memory_test

import (
	"testing"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/memory"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	drivertest.Broker(t, memory.New(), driver.Capabilities{Delays: true, Locks: true, Plain: true})
}

func BenchmarkPublishConsumeAck(b *testing.B) {
	drivertest.BrokerBenchmark(b, memory.New())
}

func TestPlainClients(t *testing.T) {
	broker := memory.New()
	drivertest.PlainReplies(t, broker)
	drivertest.PlainSubscribers(t, broker, broker.SubscribePlain)
}
