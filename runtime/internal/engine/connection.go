package engine

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/attach"
	"github.com/matsgen/matsgen/runtime/internal/calls"
	"github.com/matsgen/matsgen/runtime/internal/crash"
	"github.com/matsgen/matsgen/runtime/internal/database"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/keys"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/plain"
	"github.com/matsgen/matsgen/runtime/internal/relay"
	"github.com/matsgen/matsgen/runtime/internal/txn"
	"github.com/matsgen/matsgen/runtime/internal/waits"
)

// closeTimeout is how long a stop waits for a broker in trouble. Giving up loses nothing.
const closeTimeout = 2 * time.Second

// A connection is the parts of a node that need its broker and its tables.
type connection struct {
	conn      driver.Conn
	sizeLimit flow.SizeLimit
	relay     relay.Relay
	blobs     *attach.Keeper
	txns      *txn.Manager
	waits     *waits.Table
	keys      *keys.Table
	calls     *calls.Table
	isolation *crash.Isolation
	crashes   crash.Detector
}

// connect reaches the broker and the database, and assembles the parts that use them.
func (n *Node) connect(ctx context.Context) (_ *connection, err error) {
	config, c := &n.config, &connection{isolation: crash.NewIsolation()}
	defer func() {
		if err != nil && c.conn != nil {
			n.closeConn(ctx, c.conn)
		}
	}()

	// The two are reached side by side, so that an absent database does not hide wrong
	// credentials for the broker, or the other way round.
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return n.db.Migrate(groupCtx) })
	group.Go(func() error {
		conn, err := config.Broker.Connect(groupCtx, driver.Client{Name: config.App, Prefix: config.Prefix, Logger: config.Logger})
		if err == nil {
			c.conn = conn
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := n.db.Join(ctx, c.conn); err != nil {
		return nil, err
	}
	blobs := attach.Config{Blobs: config.Blobs, Store: config.Store, Prefix: config.Prefix, Clock: config.Clock, Logger: config.Logger}
	if err := database.Retry(ctx, n.dbTracker, func(ctx context.Context) (err error) {
		blobs.Sender, err = attach.SenderName(ctx, blobs)
		return err
	}); err != nil {
		return nil, err
	}

	limits := c.conn.Limits()
	c.sizeLimit = flow.NewSizeLimit(limits.BodySize, limits.BodySetting)
	publisher := relay.NewPublisher(plain.CopyEvents(c.conn, config.Logger), config.Logger)
	c.relay = n.db.StartRelay(publisher)
	c.blobs = attach.New(blobs, c.relay)
	if config.Blobs != nil {
		publisher.PruneBlobs(c.blobs.Prune, config.Clock)
	}
	c.crashes = n.db.CrashDetector(c.isolation, c.relay.Background)
	c.waits = &waits.Table{
		Database: n.db, App: config.App, Prefix: config.Prefix, Clock: config.Clock, SizeLimit: c.sizeLimit,
		LateSuccess: n.reportLateSuccess, Unclaimed: n.reportUnclaimed,
	}
	c.keys = &keys.Table{Waits: c.waits, BusyRefusal: n.reportBusyRefusal, StillEarly: n.reportStillEarly}
	c.calls = calls.Start(calls.Config{
		App: config.App, Conn: c.conn, Blobs: c.blobs, Life: n.life, Logger: config.Logger, LateSuccess: n.reportLateSuccess,
	})
	c.txns = &txn.Manager{
		App: config.App, Prefix: config.Prefix, Database: n.db, Conn: c.conn, SizeLimit: c.sizeLimit, Relay: c.relay, Blobs: c.blobs, Clock: config.Clock, Life: n.life,
		BeforeSend: func(ctx context.Context, out flow.Outgoing) (any, error) { return n.intercepted().Send(ctx, out) },
	}
	return c, nil
}

// disconnect waits for what the relay is publishing, and leaves the broker.
func (n *Node) disconnect(ctx context.Context, c *connection) {
	healthy, cancel := whileHealthy(ctx, c.conn, n.dbTracker)
	defer cancel()
	c.relay.Stop(healthy)
	n.closeConn(ctx, c.conn)
}

func (n *Node) closeConn(ctx context.Context, conn driver.Conn) {
	ctx, cancel := whileHealthy(ctx, conn, n.dbTracker)
	defer cancel()
	if err := conn.Close(ctx); err != nil {
		n.config.Logger.Debug("the broker's connection was not closed cleanly", "error", err)
	}
}

// whileHealthy returns a context that ends once the broker or the database is found in
// trouble. A fixed timeout would not do: the first message to a new queue takes seconds even
// when all is well, and the last replica to stop has nobody to leave it to.
func whileHealthy(ctx context.Context, conn driver.Conn, db *outage.Tracker) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, outage.StoreTimeout)
	go func() {
		defer cancel()
		for healthy := true; healthy; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(closeTimeout):
				healthy = conn.Health() == nil && db.Err() == nil
			}
		}
	}()
	return ctx, cancel
}
