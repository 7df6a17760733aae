// Package relay gets a node's messages to the broker.
//
// Every node has a [Publisher]. It publishes from memory, and keeps track of the
// destinations that take no messages.
//
// A node with a database also has an [Outbox]. Its messages are committed as rows
// first, so they outlast a crash. The process that commits a row publishes it at
// once, and deletes it when the broker has confirmed. The sweeper publishes the rest:
// timers, and rows whose process died or whose publish failed. A row for one of the node's
// own stages is handed over in place of being published, if that stage has room.
//
// One full or slow queue must not hold up the rows for others. So such a destination
// is quarantined: the main sweeper passes over its rows, and a second sweeper tries
// them until the destination has caught up.
package relay

import (
	"context"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// A Relay is what a node publishes with. [Outbox] implements it, and documents the methods.
type Relay interface {
	Send(ctx context.Context, m driver.Message) error
	Deliver(messages []driver.Message, delivered func())
	PublishAndForget(m driver.Message)
	Stuck() []Stuck
	Background(work func())
	Stop(ctx context.Context)

	// These concern outbox rows.
	Dispatch(rows []driver.OutboxRow, done func())
	WakeAt(due time.Time)
	SweepSoon()
	AwaitDeletion(messageID string)
	Overdue(ctx context.Context) (rows int, oldest time.Duration, err error)
}
