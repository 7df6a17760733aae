package relay

import (
	"context"
	"log/slog"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// StoreTimeout is [outage.StoreTimeout].
const StoreTimeout = outage.StoreTimeout

// Config is what a Relay works with.
type Config struct {
	Conn driver.Conn
	// Store is nil on a node without a database.
	Store    driver.Store
	Database *outage.Tracker
	Fabric   string
	Logger   *slog.Logger
	Clock    driver.Clock
	// Blobs may be nil.
	Blobs driver.Blobs
}

// A Relay is a node's Publisher, and its Outbox if it has a database.
type Relay struct {
	*Publisher
	*Outbox
}

// Start returns a running Relay.
func Start(c Config) *Relay {
	r := &Relay{Publisher: NewPublisher(c.Conn, c.Logger)}
	if c.Store != nil {
		r.Outbox = StartOutbox(r.Publisher, OutboxConfig{Store: c.Store, Database: c.Database, Prefix: c.Fabric, Clock: c.Clock})
		r.PruneInbox()
	}
	if c.Blobs != nil {
		r.PruneBlobs(c.Blobs, c.Clock)
	}
	return r
}

// Stop stops both.
func (r *Relay) Stop(ctx context.Context) {
	if r.Outbox != nil {
		r.Outbox.Stop(ctx)
	} else {
		r.Publisher.Stop(ctx)
	}
}

// Deliver uses the outbox if there is one.
func (r *Relay) Deliver(messages []driver.Message, delivered func()) {
	if r.Outbox != nil {
		r.Outbox.Deliver(messages, delivered)
	} else {
		r.Publisher.Deliver(messages, delivered)
	}
}

// Cast is [Publisher.PublishAndForget].
func (r *Relay) Cast(m driver.Message) { r.PublishAndForget(m) }

// Nudge is [Outbox.SweepSoon].
func (r *Relay) Nudge() { r.SweepSoon() }
