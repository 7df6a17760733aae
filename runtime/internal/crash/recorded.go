package crash

import (
	"context"
	"crypto/sha256"
	"sync"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// mostCrashes bounds the runs that are held against a message, whatever its policy.
const mostCrashes = 6

// A record is what the database knows of a message's earlier runs.
type record struct {
	// unfinished runs began and never ended.
	unfinished int
	// overruns ended after the broker had stopped waiting.
	overruns int
}

// keys name the two counts of a record. They come from the body, since the
// message's own id is not known until it has been decoded.
type keys struct{ unfinished, overruns driver.InboxKey }

func keysOf(m Message) keys {
	sum := sha256.Sum256(m.Body)
	if m.IsPlain() { // Its id is not in its body, which others may well share.
		sum = sha256.Sum256(append(sum[:], m.ID...))
	}
	return keys{
		unfinished: driver.InboxKey{Stage: m.Stage, MessageID: uuid.UUID(sum[:16])},
		overruns:   driver.InboxKey{Stage: m.Stage, MessageID: uuid.UUID(sum[16:])},
	}
}

func (r record) level() level { return min(level(r.unfinished), alone) }

// judge returns the runs that are held against a message if it is to be
// dead-lettered, and otherwise zero. The first run that never ended only raised
// suspicion, and at least one must have died alone.
func (r record) judge(attempts int) (crashes int, undecoded bool) {
	limit := min(max(attempts, int(alone)), mostCrashes)
	switch died := r.unfinished - 1; {
	case died >= limit:
		return died, died > limit
	case r.overruns >= limit:
		return r.overruns, false
	}
	return 0, false
}

// Recorded is the [Detector] of a node that has a database.
type Recorded struct {
	Isolation *Isolation
	Counts    driver.Runs
	Clock     driver.Clock
	// Database hears of the result of every use of Counts.
	Database *outage.Tracker
	// Go starts a goroutine that the node's Stop waits for.
	Go func(func())

	// running has a channel for each message in Guard, which closes when it leaves.
	running sync.Map
}

// Guard implements [Detector].
func (d *Recorded) Guard(ctx context.Context, m Message, handle func(*Run)) {
	delivered, cancel := untilLost(context.WithoutCancel(ctx), m.Delivery)
	defer cancel()
	ctx, cancel = outage.Until(ctx, delivered)
	defer cancel()
	k := keysOf(m)
	var run *Run
	leave, err := d.awaitEarlierCopy(ctx, k)
	if err == nil {
		defer leave()
		run, err = d.begin(ctx, m, k)
	}
	if err != nil {
		decline(m.Delivery)
		return
	}
	// When the broker takes the message back, its next delivery is recorded in this
	// one's place. Were both on record, a slow stage would pass for one that crashes.
	defer context.AfterFunc(delivered, run.End)()
	handle(run)
	run.End()
	if run.overran {
		_ = d.add(k.overruns, 1) // at worst it runs once more
	}
}

// awaitEarlierCopy keeps a message that the broker took back from running twice at once.
func (d *Recorded) awaitEarlierCopy(ctx context.Context, k keys) (leave func(), err error) {
	left := make(chan struct{})
	for ctx.Err() == nil {
		earlier, found := d.running.LoadOrStore(k, left)
		if !found {
			return func() {
				d.running.Delete(k)
				close(left)
			}, nil
		}
		select {
		case <-earlier.(chan struct{}):
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// begin waits for the isolation that the record asks for, and only then records the
// run, so that no crash during the wait is held against the message.
func (d *Recorded) begin(ctx context.Context, m Message, k keys) (*Run, error) {
	past, held, err := d.isolate(ctx, m, k)
	if err == nil {
		err = d.recordStart(ctx, k.unfinished, past.unfinished)
	}
	if err != nil {
		d.Isolation.release(held)
		return nil, err
	}
	run := &Run{Ack: m.Ack, isolation: d.Isolation, level: held}
	run.End = sync.OnceFunc(func() {
		_ = d.add(k.unfinished, -1) // at worst a later delivery runs apart from suspects
		d.Isolation.release(held)
	})
	if run.Crashes, run.Undecoded = past.judge(m.Attempts); run.Crashes > 0 {
		run.Ack = func() {
			m.Ack()
			if !m.Lost() { // the dead letter starts afresh when it is reissued
				d.Go(func() { _, _ = d.add(k.unfinished, -past.unfinished), d.add(k.overruns, -past.overruns) })
			}
		}
	}
	return run, nil
}

// isolate returns the message's record, and the level that is now held for it.
func (d *Recorded) isolate(ctx context.Context, m Message, k keys) (past record, held level, err error) {
	if m.Returns < 2 { // its only earlier delivery was not recorded
		return past, held, nil
	}
	for {
		err = outage.Retry(ctx, func() (err error) {
			if past.unfinished, err = d.read(k.unfinished); err == nil {
				past.overruns, err = d.read(k.overruns)
			}
			return err
		})
		if err != nil || past.level() <= held {
			return past, held, err
		}
		if held, err = d.Isolation.raise(ctx, held, past.level()); err != nil {
			return past, held, err
		}
	}
}

// recordStart adds one to a count, even if the database's answers get lost.
func (d *Recorded) recordStart(ctx context.Context, key driver.InboxKey, before int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if d.add(key, 1) == nil {
		return nil
	}
	return outage.Retry(ctx, func() error {
		if now, err := d.read(key); err != nil || now > before {
			return err
		}
		return d.add(key, 1)
	})
}

// read and add are not cancelled, since even a run that Stop abandons must be
// taken off the record.

func (d *Recorded) read(key driver.InboxKey) (int, error) {
	ctx, cancel := driver.WithTimeLimit(context.Background(), outage.StoreTimeout)
	defer cancel()
	runs, err := d.Counts.Runs(ctx, key)
	return max(runs, 0), d.Database.Report(err)
}

func (d *Recorded) add(key driver.InboxKey, delta int) error {
	ctx, cancel := driver.WithTimeLimit(context.Background(), outage.StoreTimeout)
	defer cancel()
	_, err := d.Counts.AddRuns(ctx, key, delta, d.Clock.Now())
	return d.Database.ReportWrite(err)
}
