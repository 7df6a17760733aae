package crash

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/outage"
)

const (
	// suspectReturns is well above what deploys and lost connections add up to.
	suspectReturns    = 8
	deadLetterReturns = 24
	// maxJitter is the longest that a suspect waits before it asks for its turn.
	maxJitter = 500 * time.Millisecond
)

// Unrecorded is the [Detector] of a node without a database. It goes by how often
// the broker has had a message back, which also rises for the culprit's neighbours.
// So suspects run alone and in random order, which halves a neighbour's chance of
// being dead-lettered with each crash.
type Unrecorded struct {
	Isolation *Isolation
	// Go starts a goroutine that the node's Stop waits for.
	Go func(func())
}

// Guard implements [Detector].
func (u Unrecorded) Guard(ctx context.Context, m Message, handle func(*Run)) {
	run := &Run{Ack: m.Ack, isolation: u.Isolation, End: func() {}}
	if m.Returns < suspectReturns {
		handle(run)
		return
	}
	if m.Returns >= deadLetterReturns {
		run.Crashes, run.Undecoded = m.Returns, m.Returns > deadLetterReturns
	}
	// A worker that waited here would keep the messages behind this one in their order.
	u.Go(func() {
		ctx, cancel := untilLost(ctx, m.Delivery)
		defer cancel()
		outage.Sleep(ctx, rand.N(maxJitter)) // if ctx ends, raise fails
		var err error
		run.level, err = u.Isolation.raise(ctx, besideAll, alone)
		run.End = sync.OnceFunc(func() { u.Isolation.release(run.level) })
		defer run.End()
		if err != nil {
			decline(m.Delivery)
			return
		}
		handle(run)
	})
}
