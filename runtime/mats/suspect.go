package mats

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// A message that kills the process leaves no error behind, only a delivery count
// that has risen. So has the count of every message prefetched beside it, which
// is why a high count makes a suspect and not a culprit. A suspect runs alone,
// with its run recorded first, so a crash is charged to the right message.
const (
	suspectReturns = 2
	// suspectShuffle puts suspects in random order, so that none is always stuck
	// behind the culprit.
	suspectShuffle = 500 * time.Millisecond
	// unrecordedReturns convicts a suspect on a node with no database to record
	// runs in. The shuffle halves a bystander's chance of getting there with each
	// crash.
	unrecordedReturns = 24
)

func (j *job) isSuspect() bool { return j.Returns >= suspectReturns }

// keepsSuspectsInLine is for a stage that promises order. Two handovers make suspects
// of all that it had fetched.
func (h *hostedStage) keepsSuspectsInLine() bool { return h.singleActive && h.node.store != nil }

func (h *hostedStage) processSuspectLater(j *job) {
	select {
	case <-time.After(rand.N(suspectShuffle)):
		h.processSuspect(j)
	case <-h.node.intake.Done():
	}
}

func (h *hostedStage) processSuspect(j *job) {
	recorded := false
	h.process(j, func(j *job) error {
		if done, err := h.skipIfDone(j); done || err != nil {
			return err
		}
		h.node.solitude.Lock()
		unlock := sync.OnceFunc(h.node.solitude.Unlock)
		defer unlock()
		if err := h.node.intake.Err(); err != nil || j.Lost() {
			return err
		}
		if !recorded {
			crashes, guilty, err := h.recordRun(j)
			if err != nil {
				return err
			}
			if guilty {
				return h.convict(j, crashes)
			}
			recorded = true
		}
		end, err := h.execute(j)
		if err == nil {
			unlock()
			h.complete(end)
			return nil
		}
		// A run that outlasts the broker's patience cannot be retried or
		// dead-lettered in the usual way, so it stays on record like a crash.
		if h.node.store != nil && (!j.Lost() || blame(err).reason != flow.ReasonTimeLimit) {
			_, undoErr := h.addRuns(j, -1)
			recorded = undoErr != nil
		}
		return h.settle(j, err)
	})
}

// convict dead-letters a suspect, and then clears its record for a reissue.
func (h *hostedStage) convict(j *job, crashes int) error {
	if ack := j.Ack; h.node.store != nil {
		j.Ack = func() {
			ack()
			if !j.Lost() { // else it comes again, and needs the record
				h.node.relay.Background(func() { _, _ = h.addRuns(j, -crashes-1) })
			}
		}
	}
	j.attempts += crashes - 1
	j.endsWait = j.in.Return.Wait != uuid.Nil && h.node.store != nil // it may have, in the runs that died
	return h.deadLetter(j, faultf(flow.ReasonCrash, "%d times, the process died or the broker stopped waiting while this message was being handled", crashes))
}

// recordRun notes that a suspect is about to run, and judges it by the earlier
// runs that never ended.
func (h *hostedStage) recordRun(j *job) (crashes int, guilty bool, err error) {
	if h.node.store == nil {
		return j.Returns, j.Returns >= unrecordedReturns, nil
	}
	runs, err := h.addRuns(j, 1)
	return runs - 1, runs > min(h.retry.Attempts, defaultRetry.Attempts), err
}

func (h *hostedStage) addRuns(j *job, delta int) (int, error) {
	// Not under node.alive: a run that Stop abandons must still be taken back.
	ctx, cancel := context.WithTimeout(context.Background(), relay.StoreTimeout)
	defer cancel()
	runs, err := h.node.store.AddRuns(ctx, h.inboxKey(j), delta, h.node.clock.Now())
	return runs, h.node.database.Report(err)
}
