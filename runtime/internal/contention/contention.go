// Package contention keeps batches from being slower than single messages on hot rows.
//
// Batches that update the same rows deadlock, and PostgreSQL takes a second to notice. So a
// batch waits only briefly for a lock. Without conflicts, a node's batches run side by side.
// After one, there are two ways to go on: with one batch at a time, which saves commits, or
// with single messages, which use several rows at once. Which is faster depends on the stage,
// the rows and the other replicas. So the node tries each for a moment, and keeps to the faster.
package contention

import (
	"sync"
	"time"
)

const (
	// lockWait is the longest that a batch waits for a lock. While the node has conflicts, a stage
	// that has had none gets only briefLockWait, which shows whether it uses the same rows.
	lockWait, briefLockWait = 50 * time.Millisecond, 3 * time.Millisecond
	// settleTime lets the batches that were under way at a conflict end.
	settleTime = 2 * lockWait
	trialTime  = 250 * time.Millisecond
	// The faster way is kept to for keepFactor times as long as its trial took.
	keepFactor = 50
	// margin is how much faster batches must be. A smaller gain may be chance.
	margin = 1.15
)

type phase int

const (
	sideBySide phase = iota
	settling
	tryingSingles
	tryingTurns
	keepingSingles
	keepingTurns
)

// A Node is what the stages of a node share, since they may share rows too. The zero value is
// ready for use.
type Node struct {
	mu    sync.Mutex
	phase phase
	// began is when the phase did, and active when a stage was last at work.
	began, active time.Time
	length        time.Duration
	// contended holds the stages that have had a conflict. The others are left alone.
	contended map[string]bool
	// turnTaken says that one of those is running a batch.
	turnTaken bool
	// handled counts their messages in this phase, and longest is the time of its slowest batch.
	handled     int
	longest     time.Duration
	singlesRate float64
}

// MayBatch reports whether Begin would let the stage run a batch now.
func (n *Node) MayBatch(stage string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.mayBatch(stage)
}

// LockWait returns the longest that a batch of the stage should wait for a lock.
func (n *Node) LockWait(stage string) time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.phase != sideBySide && !n.contended[stage] {
		return briefLockWait
	}
	return lockWait
}

// Begin returns nil if the stage has to run its messages one at a time. Otherwise it returns a
// function to call when the batch has committed that many messages, or has failed.
func (n *Node) Begin(stage string) (end func(committed int, conflict bool)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.mayBatch(stage) {
		return nil
	}
	takesTurn, began := n.contended[stage], time.Now()
	n.turnTaken = n.turnTaken || takesTurn
	return func(committed int, conflict bool) {
		n.mu.Lock()
		defer n.mu.Unlock()
		if takesTurn {
			n.active = time.Now()
			n.turnTaken, n.handled, n.longest = false, n.handled+committed, max(n.longest, time.Since(began))
		}
		if conflict && n.phase == sideBySide {
			n.contended = map[string]bool{}
			n.enter(settling, settleTime)
		}
		if conflict {
			n.contended[stage] = true
		}
	}
}

// HandledSingle counts a message that the stage has run by itself.
func (n *Node) HandledSingle(stage string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.contended[stage] {
		n.handled++
	}
}

func (n *Node) mayBatch(stage string) bool {
	n.advance()
	return !n.contended[stage] || (n.phase == tryingTurns || n.phase == keepingTurns) && !n.turnTaken
}

// advance ends a phase whose time is up, once no batch is in the middle of its turn.
func (n *Node) advance() {
	if n.phase == sideBySide || n.turnTaken {
		return
	}
	took, idle := time.Since(n.began), time.Since(n.active)
	n.active = time.Now()
	switch rate := float64(n.handled) / took.Seconds(); {
	case idle > trialTime && (n.phase == tryingSingles || n.phase == tryingTurns): // It would count against that way.
		n.enter(tryingSingles, trialTime)
	case took < n.length:
	case n.phase == settling:
		n.enter(tryingSingles, trialTime)
	case n.phase == tryingSingles:
		n.singlesRate = rate
		n.enter(tryingTurns, trialTime)
	case n.phase == tryingTurns && rate > margin*n.singlesRate:
		n.enter(keepingTurns, keepFactor*trialTime)
	case n.phase == tryingTurns: // A slow batch has made the trial long, and so it must be rare.
		n.enter(keepingSingles, keepFactor*max(trialTime, n.longest))
	default:
		n.phase, n.contended = sideBySide, nil
	}
}

func (n *Node) enter(next phase, length time.Duration) {
	n.phase, n.began, n.length, n.handled, n.longest = next, time.Now(), length, 0, 0
}
