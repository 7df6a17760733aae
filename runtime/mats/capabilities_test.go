package mats_test

import (
	"context"
	"testing"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
)

// A limitedBroker says that it has only some capabilities.
type limitedBroker struct {
	driver.Broker
	has driver.Capabilities
}

type limitedConn struct {
	driver.Conn
	has driver.Capabilities
}

func (b limitedBroker) Connect(ctx context.Context, client driver.Client) (driver.Conn, error) {
	conn, err := b.Broker.Connect(ctx, client)
	return limitedConn{conn, b.has}, err
}

func (c limitedConn) Capabilities() driver.Capabilities { return c.has }

func TestStartRefusesSingleActiveOnABrokerWithoutLocks(t *testing.T) {
	f := localFabric(t)
	f.broker = limitedBroker{f.broker, driver.Capabilities{Delays: true}}
	refused, plain := f.node(), f.node()
	hostNoter(refused, "Test.single", mats.SingleActive())
	f.wantError(refused.Start(f.ctx), "Test.single", "SingleActive", "locks")

	hostNoter(plain, "Test.plain")
	f.start(plain)
}

func TestStartRefusesANodeWithoutADatabaseOnABrokerWithoutDelays(t *testing.T) {
	f := localFabric(t)
	f.broker = limitedBroker{f.broker, driver.Capabilities{Locks: true}}
	refused, withDatabase, client := f.node(withoutStore), f.node(), f.node(withoutStore)
	hostNoter(refused, "Test.note", mats.AtLeastOnce())
	f.wantError(refused.Start(f.ctx), "Test.note", "cannot delay", "Config.Store")

	hostNoter(withDatabase, "Test.note", mats.AtLeastOnce())
	f.start(withDatabase, client)
}
