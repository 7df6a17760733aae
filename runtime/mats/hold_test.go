package mats_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
)

var holdLong = mats.Hold(time.Hour)

// hostHook hosts an endpoint that awaits its request as a key, and notes what it is resumed with.
// It awaits the key again if that is "again".
func hostHook(node *mats.Node, keyed bool, timeout time.Duration) mats.Endpoint[string, string] {
	steps := []textStep{
		step("", func(_ context.Context, f *textFlow, key string) (mats.Outcome, error) {
			f.State = key
			return codegen.AwaitOutcome(f.Stage, "Hook", key)
		}),
		codegen.AwaitStep("Hook", func(_ noStages, ctx context.Context, f *textFlow, input string) (mats.Outcome, error) {
			if input == "again" {
				return codegen.AwaitOutcome(f.Stage, "Hook", f.State)
			}
			if file, err := f.Attachment("file"); err == nil {
				input += fmt.Sprint(" with ", len(file))
			}
			if signer, ok, _ := hookSigner.Get(f.Stage); ok {
				input += " by " + signer
			}
			return noteAndReply(ctx, f, f.State+" "+input)
		}).Catch(replyWithFailure).Timeout(timeout),
	}
	if keyed {
		return hostKeyed(node, "T.hook", firstWord, nil, steps...)
	}
	return hostSteps(node, "T.hook", steps...)
}

const hookSigner = mats.Property[string]("signer")

func (f *fabric) hook(ctx context.Context, node *mats.Node, key, input string, options ...mats.SendOption) error {
	return codegen.Resume(ctx, node, "T.hook", "Hook", key, input, options)
}

func (f *fabric) wantNotWaiting(err error) {
	f.Helper()
	if !errors.Is(err, mats.ErrNotWaiting) {
		f.Errorf("got %v, want ErrNotWaiting", err)
	}
}

func (f *fabric) awaitWaits(activity string, want int) {
	f.Helper()
	f.eventually(fmt.Sprint(want, " waits are ", activity), func() bool { return f.count("mats_waits WHERE activity = '"+activity+"'") == want })
}

func keyedOrNot(t *testing.T, test func(f *fabric, keyed bool)) {
	t.Parallel()
	for name, keyed := range map[string]bool{"keyed": true, "plain": false} {
		t.Run(name, func(t *testing.T) { onEachStore(t, func(f *fabric) { test(f, keyed) }) })
	}
}

func TestHeldResumeReachesItsFlowOnce(t *testing.T) {
	keyedOrNot(t, func(f *fabric, keyed bool) {
		bucket := newPrunedBucket(f)
		node := f.node(bucket.use)
		hook := hostHook(node, keyed, time.Hour)
		f.start(node)

		f.wantError(node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error {
			f.check(f.hook(ctx, node, "a", "rolled back", holdLong))
			return errors.New("undone")
		}), "undone")
		f.check(f.hook(f.ctx, node, "a", "paid", holdLong, mats.Attach("file", make([]byte, 1<<20)), hookSigner.With("bank")))
		f.awaitWaits("held", 1)
		f.wantNotWaiting(f.hook(f.ctx, node, "a", "plain"))
		tx := f.store.DB().MustBegin()
		f.wantNotWaiting(f.hook(f.ctx, node, "a", "repeat", holdLong, mats.InTx(tx)))
		f.check(f.hook(f.ctx, node, "b", "paid", holdLong, mats.InTx(tx)))
		f.check(tx.Commit())
		f.wantReply(hook, "a", "a paid with 1048576 by bank")
		f.wantReply(hook, "b", "b paid")
		f.wantNotWaiting(f.hook(f.ctx, node, "a", "repeat", holdLong))

		// A later wait under the key gets no repeat, but takes plain resumes.
		f.check(hook.Send(f.ctx, "a"))
		f.awaitWaits("awaiting", 1)
		f.wantNotWaiting(f.hook(f.ctx, node, "a", "repeat", holdLong))
		f.check(f.hook(f.ctx, node, "a", "again"))
		f.awaitWaits("awaiting", 1)
		f.check(f.hook(f.ctx, node, "a", "plain"))

		f.check(hook.Send(f.ctx, "c"))
		f.awaitWaits("awaiting", 1)
		f.check(f.hook(f.ctx, node, "c", "in time", holdLong))
		f.wantNotWaiting(f.hook(f.ctx, node, "c", "repeat", holdLong))
		f.wantNotes("a paid with 1048576 by bank", "b paid", "a plain", "c in time")
		f.wantNoKeyLeft()
		bucket.wantNoneLeft()
	})
}

// wantNoneLeft waits until every blob has been released, and sees that the pruner removes them.
func (b *prunedBucket) wantNoneLeft() {
	b.f.Helper()
	b.f.eventually("every blob is released", func() bool { return b.count("released/") >= b.count("data/") && b.count("pending/") >= 0 })
	b.pruneAfter(2)
	b.wantBlobs(0)
}

func TestHoldRunsOutOrComesTooLate(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		bucket := newPrunedBucket(f)
		node := f.node(bucket.use)
		hook := hostHook(node, false, time.Millisecond)
		f.start(node)
		f.check(f.hook(f.ctx, node, "a", "unclaimed", mats.Hold(time.Millisecond), mats.Attach("file", make([]byte, 1<<20))))
		f.eventually("it is counted", func() bool { return node.Describe().Unclaimed == 1 })
		if logs := f.logs.String(); !strings.Contains(logs, "held resume dropped") || !strings.Contains(logs, "key=a") {
			f.Errorf("the log is %s", logs)
		}
		f.check(f.hook(f.ctx, node, "a", "sent again", holdLong))
		f.wantReply(hook, "a", "a sent again")

		if reply, err := hook.Call(f.ctx, "b"); err != nil || !strings.Contains(reply, mats.CodeTimeout) {
			f.Errorf("got %q and %v", reply, err)
		}
		f.wantNotWaiting(f.hook(f.ctx, node, "b", "late", holdLong))
		f.wantNothingLeft()
		bucket.wantNoneLeft()
	})
}

func TestHoldThatRacesWithTheParkingIsNeverLost(t *testing.T) {
	onEachIsolation(t, func(f *fabric) {
		node := f.node()
		began := map[string]chan struct{}{}
		var want []string
		for i := range 20 {
			began[fmt.Sprint("k", i)], want = make(chan struct{}, 1), append(want, fmt.Sprint("k", i))
		}
		hook := hostSteps(node, "T.hook",
			step("", func(ctx context.Context, f *textFlow, key string) (mats.Outcome, error) {
				// This takes the transaction's snapshot before the resume commits.
				if err := f.Tx().GetContext(ctx, new(int), "SELECT count(*) FROM mats_schema"); err != nil {
					return mats.Outcome{}, err
				}
				select {
				case began[key] <- struct{}{}:
				default:
				}
				return codegen.AwaitOutcome(f.Stage, "Hook", key)
			}),
			codegen.AwaitStep("Hook", func(_ noStages, ctx context.Context, f *textFlow, input string) (mats.Outcome, error) {
				return noteAndReply(ctx, f, input)
			}))
		f.start(node)
		var resumers sync.WaitGroup
		for _, key := range want {
			resumers.Go(func() {
				<-began[key]
				if err := f.hook(f.ctx, node, key, key, holdLong); err != nil {
					f.Error(err)
				}
			})
			f.check(hook.Send(f.ctx, key))
		}
		resumers.Wait()
		f.wantNotes(want...)
		f.wantNothingLeft()
	})
}

func TestHoldIsOnlyForAResume(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	hook := hostHook(node, true, time.Hour)
	f.start(node)
	f.wantError(hook.Send(f.ctx, "a", holdLong), "is for Resume")
	f.wantError(codegen.Cancel(f.ctx, node, "T.hook", "a", []mats.SendOption{holdLong}), "is for Resume")
	f.wantError(f.hook(f.ctx, node, "a", "", mats.Hold(0)), "must be positive")

	f.check(hook.Send(f.ctx, "a"))
	f.awaitWaits("awaiting", 1)
	f.check(codegen.Cancel(f.ctx, node, "T.hook", "a", nil))
	f.wantNotWaiting(f.hook(f.ctx, node, "a", "after the cancel", holdLong))
}
