package nats_test

import (
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/nats"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func TestConformance(t *testing.T) {
	t.Parallel()
	drivertest.Broker(t, nats.New(testserver.NATS(t).URL()), driver.Capabilities{Delays: true, Locks: true, Plain: true})
}

func TestAdminConformance(t *testing.T) {
	t.Parallel()
	drivertest.Admin(t, nats.New(testserver.NATS(t).URL()), "", drivertest.AdminCapabilities{Listing: true, Browsing: true})
}

func BenchmarkBroker(b *testing.B) { drivertest.BrokerBenchmark(b, nats.New(testserver.NATS(b).URL())) }
