// Package crash finds the message that kills its process, without holding up the
// messages that merely were near it.
//
// Such a message leaves no error behind. The broker delivers it again, but so it
// does with every message that was prefetched during a crash, a deploy or a pause,
// so a redelivery proves nothing. The evidence is a run that was recorded in the
// database, before its message was decoded, and that never ended.
//
// Only redelivered messages are recorded. Each run that never ended raises the
// isolation of the next:
//
//	none   It runs like any other message.
//	one    It is a suspect. Suspects take turns, beside the other messages.
//	more   It runs with no other stage running, so a crash is surely its own.
//
// A node without a database has only the broker's count to go by; see [Unrecorded].
package crash

import (
	"context"
	"math"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/matsgen/matsgen/runtime/driver"
)

// A Detector judges the redelivered messages of one node.
type Detector interface {
	// Guard calls handle once the message may run, and ends the run when that
	// returns. It gives the message back instead if ctx ends first, and forgets it if
	// the broker takes it back. Guard may return before handle is called.
	Guard(ctx context.Context, m Message, handle func(*Run))
}

// A Message is a redelivered message, not yet decoded.
type Message struct {
	driver.Delivery
	// Stage is the stage's id, after the prefix.
	Stage string
	// Attempts is how many its stage's policy allows.
	Attempts int
}

// A Run is the handling of one redelivered message.
type Run struct {
	// Crashes is zero for a message that is to run. Otherwise it is to be
	// dead-lettered, and Crashes counts the runs that are held against it.
	Crashes int
	// Undecoded says that even dead-lettering has killed the process, so the message
	// must not be decoded again.
	Undecoded bool
	// Ack takes the place of the delivery's own.
	Ack func()
	// End says that the message can no longer kill the process, and lets others run.
	// It may be called any number of times, and Guard calls it at the latest.
	End func()

	isolation *Isolation
	level     level
	// overran says that the run is to count against the message.
	overran bool
}

// Execute calls run in the isolation that the message needs.
func (r *Run) Execute(run func()) {
	if r.level == alone {
		run()
		return
	}
	r.isolation.Share(run)
}

// Overran says that the run has ended, but too late to acknowledge its message: the
// broker has stopped waiting. Such runs would otherwise repeat without end.
func (r *Run) Overran() { r.overran = true }

// lossInterval is how often a delivery is asked whether the broker has taken it back.
const lossInterval = 100 * time.Millisecond

// untilLost returns a context that also ends when the broker takes the delivery back.
func untilLost(ctx context.Context, d driver.Delivery) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	var check func()
	check = func() {
		if d.Lost() {
			cancel()
		} else if ctx.Err() == nil {
			time.AfterFunc(lossInterval, check)
		}
	}
	check()
	return ctx, cancel
}

// decline disposes of a message that will not be handled here.
func decline(d driver.Delivery) {
	if !d.Lost() {
		d.GiveBack()
	}
}

// A level says what a run must be kept apart from.
type level int

const (
	besideAll level = iota
	apartFromSuspects
	alone
)

// Isolation keeps the runs of one node apart, as far as their records require.
type Isolation struct {
	suspects *semaphore.Weighted
	// Every run holds one unit of runs, and one that is alone holds them all.
	runs *semaphore.Weighted
}

// NewIsolation returns the Isolation of a node on which nothing runs.
func NewIsolation() *Isolation {
	return &Isolation{suspects: semaphore.NewWeighted(1), runs: semaphore.NewWeighted(math.MaxInt32)}
}

// Share calls run once no other run needs to be alone.
func (i *Isolation) Share(run func()) {
	_ = i.runs.Acquire(context.Background(), 1) // fails only if the context ends
	defer i.runs.Release(1)
	run()
}

// raise waits until a run that holds one level holds a higher one. It returns the
// level that is held afterwards, also with an error.
func (i *Isolation) raise(ctx context.Context, from, to level) (level, error) {
	if from < apartFromSuspects {
		if err := i.suspects.Acquire(ctx, 1); err != nil {
			return from, err
		}
	}
	if to == alone {
		if err := i.runs.Acquire(ctx, math.MaxInt32); err != nil {
			return apartFromSuspects, err
		}
	}
	return to, nil
}

func (i *Isolation) release(held level) {
	if held == alone {
		i.runs.Release(math.MaxInt32)
	}
	if held >= apartFromSuspects {
		i.suspects.Release(1)
	}
}
