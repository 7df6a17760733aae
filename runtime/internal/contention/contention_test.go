package contention

import (
	"testing"
	"testing/synctest"
	"time"
)

// work runs a stage for d, and returns how many of its messages were in batches of 10, and how many
// ran alone, in a millisecond each.
func work(n *Node, d, batchTakes time.Duration) (batched, single int) {
	for began := time.Now(); time.Since(began) < d; {
		if end := n.Begin("hot"); end != nil {
			time.Sleep(batchTakes)
			end(10, false)
			batched += 10
		} else {
			time.Sleep(time.Millisecond)
			n.HandledSingle("hot")
			single++
		}
	}
	return batched, single
}

func TestTheFasterWayIsKeptToAfterAConflict(t *testing.T) {
	const single = time.Millisecond
	for batchTakes, wantBatches := range map[time.Duration]bool{2 * single: true, 10 * single: false, time.Second: false} {
		synctest.Test(t, func(t *testing.T) {
			var n Node
			n.Begin("hot")(0, true)
			work(&n, 2*time.Second, batchTakes)
			if batched, alone := work(&n, 10*time.Second, batchTakes); batched > 0 != wantBatches || alone > 0 == wantBatches {
				t.Errorf("with batches of %v, %d ran in batches and %d alone", batchTakes, batched, alone)
			}
			work(&n, time.Minute, batchTakes)
			if first := n.Begin("hot"); first == nil || !n.MayBatch("hot") {
				t.Error("batches never ran side by side again")
			}
		})
	}
}

func TestOnlyStagesWithConflictsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var n Node
		first, second := n.Begin("hot"), n.Begin("also hot")
		first(0, true)
		second(0, true)
		work(&n, time.Second, time.Millisecond)
		end := n.Begin("hot")
		if n.MayBatch("hot") || n.MayBatch("also hot") || !n.MayBatch("cold") {
			t.Error("during a turn, only the stage without conflicts may have a batch")
		}
		if n.LockWait("cold") >= n.LockWait("hot") {
			t.Error("a stage that waits for the same rows would go unnoticed")
		}
		if end(10, false); !n.MayBatch("also hot") {
			t.Error("the turn was not passed on")
		}
	})
}

func TestIdleTimeIsNotHeldAgainstBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var n Node
		n.Begin("hot")(0, true)
		work(&n, settleTime+trialTime*3/2, time.Millisecond)
		time.Sleep(time.Minute)
		if batched, _ := work(&n, time.Second, time.Millisecond); batched == 0 || !n.MayBatch("hot") {
			t.Error("the next burst has to go without batches")
		}
	})
}
