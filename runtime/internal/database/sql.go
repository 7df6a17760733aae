package database

import (
	"context"
	"errors"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/crash"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/relay"
	"github.com/matsgen/matsgen/runtime/internal/retrycount"
	"github.com/matsgen/matsgen/runtime/internal/tenancy"
)

const (
	// leaveTimeout is short, since a node that fails to leave only slows a later start.
	leaveTimeout = 2 * time.Second
	// clockSkew allows for retries that a replica with another time has set.
	clockSkew = time.Minute
)

// sqlDatabase is the Database of a node that has a store.
type sqlDatabase struct {
	config  Config
	tenancy *outage.Tracker
	retries retrycount.Counter
}

// Retry repeats a use of the store for as long as it meets an outage, and tells tracker.
func Retry(ctx context.Context, tracker *outage.Tracker, use func(context.Context) error) error {
	return outage.Retry(ctx, func() error {
		err := use(ctx)
		if err != nil && !fault.IsOutage(err) {
			return outage.Permanent(err)
		}
		return tracker.Report(err)
	})
}

func (d *sqlDatabase) Store() (driver.Store, error)        { return d.config.Store, nil }
func (d *sqlDatabase) Settings() driver.Settings           { return d.config.Store }
func (d *sqlDatabase) Begin(notBefore time.Time) driver.Tx { return d.config.Store.Begin(notBefore) }
func (d *sqlDatabase) Health() error                       { return errors.Join(d.config.Tracker.Err(), d.tenancy.Err()) }
func (d *sqlDatabase) CountsRuns() bool                    { return true }

func (d *sqlDatabase) Migrate(ctx context.Context) error {
	return Retry(ctx, d.config.Tracker, d.config.Store.Migrate)
}

func (d *sqlDatabase) Join(ctx context.Context, broker driver.Markers) error {
	tenant := &tenancy.Tenant{Store: d.config.Store, Broker: broker, Prefix: d.config.Prefix, Trouble: d.tenancy}
	if err := Retry(ctx, d.config.Tracker, tenant.Join); err != nil {
		return err
	}
	life := d.config.Life
	life.Senders.Go(func() {
		tenant.Watch(life.Until(lifecycle.Closing))
		ctx, cancel := context.WithTimeout(life.Until(lifecycle.Disconnecting), leaveTimeout)
		defer cancel()
		tenant.Leave(ctx)
	})
	return nil
}

func (d *sqlDatabase) Seen(ctx context.Context, key driver.InboxKey) (bool, error) {
	ctx, cancel := driver.WithTimeLimit(ctx, outage.StoreTimeout)
	defer cancel()
	seen, err := d.config.Store.Seen(ctx, key)
	return seen, d.config.Tracker.Report(err)
}

func (d *sqlDatabase) CheckWrites(ctx context.Context, key driver.InboxKey) error {
	ctx, cancel := driver.WithTimeLimit(ctx, outage.StoreTimeout)
	defer cancel()
	_, err := d.config.Store.AddRuns(ctx, key, 0, d.config.Clock.Now())
	return d.config.Tracker.ReportWrite(err)
}

func (d *sqlDatabase) StartRelay(publisher *relay.Publisher) relay.Relay {
	c := d.config
	outbox := relay.StartOutbox(publisher, relay.OutboxConfig{Store: c.Store, Database: c.Tracker, Prefix: c.Prefix, Clock: c.Clock, LocalStage: c.LocalStage})
	outbox.PruneInbox()
	outbox.TendTimers()
	return outbox
}

func (d *sqlDatabase) CrashDetector(isolation *crash.Isolation, background func(func())) crash.Detector {
	return &crash.Recorded{Isolation: isolation, Counts: d.config.Store, Clock: d.config.Clock, Database: d.config.Tracker, Go: background}
}

// Delay prefers a timer, since a broker's delay can stall for minutes once a cluster has
// lost a member.
func (d *sqlDatabase) Delay(pause time.Duration) (time.Time, time.Duration) {
	return d.config.Clock.Now().Add(pause), 0
}

// Retries looks no further ahead than a retry can lie, which spares it most timers.
func (d *sqlDatabase) Retries(longest time.Duration) (*retrycount.Count, error) {
	c := d.config
	count, err := d.retries.Get(c.Life.Until(lifecycle.Draining), &c.Life.Workers, func(ctx context.Context) (count retrycount.Count, err error) {
		if count.Database, err = tenancy.DatabaseID(ctx, c.Store, c.Prefix); err != nil {
			return count, err
		}
		byQueue, err := c.Store.Retries(ctx, c.Prefix, c.Clock.Now().Add(longest+clockSkew))
		count.ByStage = map[string]int{}
		for queue, messages := range byQueue {
			count.ByStage[flow.QueueOwner(queue)] += messages
		}
		return count, err
	})
	return &count, err
}
