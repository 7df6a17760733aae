package drivertest_test

import (
	"context"
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/memory"
)

// A limitedBroker fails whatever needs a capability that it lacks, and has lower
// limits. So the suites pass only if they skip those tests and heed the limits.
type limitedBroker struct {
	*memory.Broker
	has      driver.Capabilities
	adminHas drivertest.AdminCapabilities
}

var lowLimits = driver.Limits{BodySize: 512 << 10, HeaderSize: 4 << 10, NameSize: 64, Prefetch: 1000}

func TestBrokerSuiteSkipsWhatIsLacking(t *testing.T) {
	t.Parallel()
	for name, has := range map[string]driver.Capabilities{"neither": {}, "only delays": {Delays: true}, "only locks": {Locks: true}} {
		t.Run(name, func(t *testing.T) {
			drivertest.Broker(t, limitedBroker{Broker: memory.New(), has: has}, has)
		})
	}
}

func TestAdminSuiteSkipsWhatIsLacking(t *testing.T) {
	t.Parallel()
	for name, has := range map[string]drivertest.AdminCapabilities{"no listing": {}, "no rates": {Listing: true}} {
		t.Run(name, func(t *testing.T) {
			drivertest.Admin(t, limitedBroker{Broker: memory.New(), adminHas: has}, "", has)
		})
	}
}

func (b limitedBroker) Connect(ctx context.Context, client driver.Client) (driver.Conn, error) {
	conn, err := b.Broker.Connect(ctx, client)
	return limitedConn{conn, client.Prefix, b.has}, err
}

type limitedConn struct {
	driver.Conn
	prefix string
	has    driver.Capabilities
}

func (c limitedConn) Capabilities() driver.Capabilities { return c.has }

func (limitedConn) Limits() driver.Limits { return lowLimits }

func (c limitedConn) Declare(ctx context.Context, queues []driver.Queue, delays []time.Duration) error {
	if len(delays) > 0 && !c.has.Delays {
		return errors.ErrUnsupported
	}
	return c.Conn.Declare(ctx, queues, delays)
}

func (c limitedConn) Publish(ctx context.Context, m driver.Message, done func(error)) {
	switch err := lowLimits.CheckMessage(c.prefix, &m); {
	case err != nil:
		done(err)
	case m.Delay > 0 && !c.has.Delays:
		done(errors.ErrUnsupported)
	default:
		m.Headers = maps.Clone(m.Headers)
		lowLimits.TrimHeaders(&m)
		c.Conn.Publish(ctx, m, done)
	}
}

func (c limitedConn) Consume(ctx context.Context, source driver.Source, deliveries chan<- driver.Delivery) (driver.Consumer, error) {
	if err := lowLimits.CheckSource(c.prefix, source); err != nil {
		return nil, err
	}
	if source.Lock != "" && !c.has.Locks {
		return nil, errors.ErrUnsupported
	}
	return c.Conn.Consume(ctx, source, deliveries)
}

func (b limitedBroker) Admin(client driver.Client, statsURL string) (driver.Admin, error) {
	admin, err := b.Broker.Admin(client, statsURL)
	return limitedAdmin{admin, b.adminHas.Listing}, err
}

// A limitedAdmin never has rates.
type limitedAdmin struct {
	driver.Admin
	listing bool
}

func (a limitedAdmin) Queues(ctx context.Context) ([]driver.QueueStats, error) {
	if !a.listing {
		return nil, driver.ErrNoListing
	}
	stats, err := a.Admin.Queues(ctx)
	for i := range stats {
		stats[i].InRate, stats[i].OutRate, stats[i].RatesOff = 0, 0, true
	}
	return stats, err
}
