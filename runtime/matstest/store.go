package matstest

import (
	"context"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// store is an app's database as its nodes see it. The fabric runs the sweeper in
// their place, so that it can flush it, and so that timers fire even with no node running.
type store struct {
	driver.Store
	fabric     *Fabric
	outbox     *relay.Outbox
	rerun      bool
	rolledBack sync.Map // of driver.InboxKey
}

func (s *store) startSweeper() {
	f, logger := s.fabric, s.fabric.logger()
	s.outbox = relay.StartOutbox(relay.NewPublisher(sweeperConn{broker: f.broker}, logger), relay.OutboxConfig{
		Store: s.Store, Database: outage.NewTracker(logger, "database"), Prefix: f.prefix, Clock: f.clock,
	})
}

// sweeperConn leaves out the rows that a node has published and not yet deleted.
type sweeperConn conn

func (c sweeperConn) Publish(ctx context.Context, m driver.Message, done func(error)) {
	if c.broker.hasCarried(m) {
		done(nil)
	} else {
		conn(c).Publish(ctx, m, done)
	}
}

// Claim sweeps, so that a send with mats.InTx goes at once even if the test does not settle.
func (s *store) Claim(ctx context.Context, _ string, _ driver.Selection, _ time.Time, _ func(int) time.Duration) ([]driver.OutboxRow, error) {
	return nil, s.outbox.Flush(ctx)
}

func (*store) NextDue(context.Context, string) (time.Time, error) { return time.Time{}, nil }

// Prune does nothing: by the fabric's clock, it could take other tests' records.
func (*store) Prune(context.Context, time.Time) (bool, error) { return false, nil }
