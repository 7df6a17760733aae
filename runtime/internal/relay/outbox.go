package relay

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

const (
	deleteInterval = 100 * time.Millisecond
	deleteBatch    = 1000
)

// OutboxConfig is what an Outbox works with.
type OutboxConfig struct {
	Store driver.Store
	// Database hears of the result of every use of Store.
	Database *outage.Tracker
	Prefix   string
	Clock    driver.Clock
	// LocalStage, if set, returns the means of offering a message to the node's own consumer
	// of a queue, or nil.
	LocalStage func(driver.Queue) func(driver.Delivery) (taken bool)
}

// An Outbox is a Publisher that also publishes the outbox rows of a database.
type Outbox struct {
	*Publisher
	OutboxConfig
	loops sync.WaitGroup

	// sweeping is held during a pass of the main sweeper.
	sweeping sync.Mutex
	swept    atomic.Pointer[sweptBatch]
	// rowsExpected has a token after SweepSoon.
	rowsExpected chan struct{}
	alarm        alarm

	// deleting is held from taking the confirmed rows until they are deleted.
	deleting sync.Mutex
	mu       sync.Mutex
	// confirmed are the rows that the broker has or a stage has acknowledged. They await deletion.
	confirmed []uuid.UUID
	local     handedOver
}

// StartOutbox starts the sweepers for a publisher that has not been used yet. Its Stop also stops the publisher.
func StartOutbox(publisher *Publisher, config OutboxConfig) *Outbox {
	o := &Outbox{Publisher: publisher, OutboxConfig: config, rowsExpected: make(chan struct{}, 1)}
	o.store, o.destinations.hasOutbox, o.local.due = o.storeRow, true, map[uuid.UUID]time.Time{}
	o.loops.Go(o.sweepForever)
	o.loops.Go(o.sweepOlderForever)
	o.loops.Go(o.sweepQuarantinedForever)
	o.loops.Go(o.deleteForever)
	o.loops.Go(o.renewForever)
	return o
}

// Stop is [Publisher.Stop], and then deletes the rows that the broker has confirmed.
func (o *Outbox) Stop(ctx context.Context) {
	o.stopRunning()
	o.alarm.clear()
	if Wait(ctx, &o.loops) && Wait(ctx, &o.inFlight) {
		_ = o.deleteConfirmed(ctx) // or else they are sent again
	}
}

// Dispatch hands committed rows over or publishes them, without blocking, and may change the
// slice. It calls done when each is handed over, confirmed or left to the sweeper, which
// holds a stage to the broker's pace. It waits only briefly for a destination that does not
// answer, since the stage's messages for others would wait too.
func (o *Outbox) Dispatch(rows []driver.OutboxRow, done func()) {
	if o.LocalStage != nil {
		rows = slices.DeleteFunc(rows, o.handOver)
	}
	if len(rows) == 0 {
		done()
		return
	}
	finish := sync.OnceFunc(done)
	o.inFlight.Add(1)
	timeout := time.AfterFunc(confirmTimeout, finish)
	finishOne := countDown(len(rows), func() {
		timeout.Stop()
		finish()
		o.inFlight.Done()
	})
	for _, row := range rows {
		if a := o.destinations.begin(&row.Message, false); a.stuck || a.stalled {
			o.publishRow(a, row, func() {})
			finishOne()
		} else {
			o.publishRow(a, row, finishOne)
		}
	}
}

// publishRow has the row deleted once it is confirmed. Stop waits for that, unless
// the destination is stuck.
func (o *Outbox) publishRow(a attempt, row driver.OutboxRow, done func()) {
	if !a.stuck {
		o.inFlight.Add(1)
	}
	id := row.ID
	o.start(context.Background(), a, row.Message, func(err error) {
		if err == nil {
			o.confirm(id)
		}
		done()
		if !a.stuck {
			o.inFlight.Done()
		}
	})
}

func (o *Outbox) confirm(id uuid.UUID) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.confirmed = append(o.confirmed, id)
}

func (o *Outbox) deleteForever() {
	for outage.Sleep(o.running, deleteInterval) {
		// Stop does not cut this short, which would leave these rows to be sent again.
		_ = o.deleteConfirmed(context.WithoutCancel(o.running))
	}
}

// deleteConfirmed gives up at the first error, which keeps memory bounded. The
// sweeper sends such rows again, and their receivers' inboxes drop them.
func (o *Outbox) deleteConfirmed(ctx context.Context) error {
	o.deleting.Lock()
	defer o.deleting.Unlock()
	o.mu.Lock()
	confirmed := o.confirmed
	o.confirmed = nil
	o.mu.Unlock()
	defer o.local.remove(confirmed...)
	for ids := range slices.Chunk(confirmed, deleteBatch) {
		if err := o.Database.Use(ctx, func(ctx context.Context) error { return o.Store.Delete(ctx, ids) }); err != nil {
			return err
		}
	}
	return nil
}

func (o *Outbox) storeRow(m driver.Message) error {
	row := driver.OutboxRow{ID: uuid.Must(uuid.NewV7()), Fabric: o.Prefix, Due: o.Clock.Now().Add(m.Delay), Message: m}
	return o.Database.Use(o.running, func(ctx context.Context) error {
		return o.Store.Begin(time.Time{}).Commit(ctx, driver.Changes{Outbox: []driver.OutboxRow{row}}, false)
	})
}
