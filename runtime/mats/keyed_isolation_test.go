package mats_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
)

func TestQueuedRequestGetsNothingFromTheContextThatFreesItsKey(t *testing.T) {
	type userKey struct{}
	f := localFabric(t)
	node := f.node()
	node.Intercept(mats.Interceptor{Send: func(ctx context.Context, m *mats.Message) error {
		if user, ok := ctx.Value(userKey{}).(string); ok {
			return hookSigner.Set(m, user)
		}
		return nil
	}})
	as := func(user string) context.Context { return context.WithValue(f.ctx, userKey{}, user) }
	hook := hostHook(node, true, 0)
	f.start(node)
	f.check(hook.Send(as("bakery"), "a first"))
	f.check(hook.Send(as("florist"), "a second"))
	f.awaitStatus(node, "T.hook", "a", mats.Awaiting, 1)
	f.check(codegen.Cancel(as("admin"), node, "T.hook", "a", nil))
	f.check(f.hook(f.ctx, node, "a second", "paid", holdLong))
	f.wantNotes("a second paid by florist")
}

// deleteLetter sends what the tools do when they delete a letter, and waits until that is handled.
func (f *fabric) deleteLetter(letter driver.Message) {
	f.Helper()
	abandon, _ := flow.Abandon(must(flow.Decode(letter.Body)), letter.Headers, 1)
	handled := "mats_inbox WHERE stage = '" + f.prefix + abandon.Queue + "'"
	before := f.count(handled)
	f.publish(driver.Message{To: driver.Queue{Name: abandon.Queue}, Body: must(flow.Encode(abandon.Envelope))})
	f.eventually("the deletion is handled", func() bool { return f.count(handled) > before })
	f.wantNoKeyLeft()
}

func TestDeletingTheLetterOfAFlowCancelledLongAgoChangesNothing(t *testing.T) {
	for _, dies := range []string{"first", "second"} {
		t.Run(dies, func(t *testing.T) {
			f := localFabric(t)
			node := f.node()
			hostBooker(node, nil)
			refuse := func(context.Context, *textFlow, string) (mats.Outcome, error) {
				return mats.Outcome{}, mats.Refuse(errors.New("never"))
			}
			first, want := refuse, []string{"cancelled"}
			if dies == "second" {
				first, want = calling("Book", "T.book"), []string{"booked a", "cancelled a#", "cancelled"}
			}
			hostKeyed(node, "T.trip", firstWord, nil, step("", first), step("Book", refuse).Undo("T.cancel"))
			var sends atomic.Int32
			node.Intercept(mats.Interceptor{Send: func(context.Context, *mats.Message) error { sends.Add(1); return nil }})
			top := hostSteps(node, "T.top", step("", calling("Back", "T.trip")),
				step("Back", noteAndReply).Catch(func(_ noStages, ctx context.Context, f *textFlow, failure *mats.Failure) (mats.Outcome, error) {
					return noteAndReply(ctx, f, failure.Code)
				}))
			f.start(node)
			f.check(top.Send(f.ctx, "a"))
			letter := f.wantDead("T.trip", "refused", "1", "never")
			f.check(codegen.Cancel(f.ctx, node, "T.trip", "a", nil))
			f.wantNotes(want...)
			f.wantNoKeyLeft()

			f.store.DB().MustExec("DELETE FROM mats_inbox") // A week has passed.
			sends.Store(0)
			f.deleteLetter(letter)
			if n := sends.Load(); n > 0 {
				f.Errorf("the deletion led to %d messages", n)
			}
		})
	}
}

func TestQueuedRequestWithABlobFailsOnANodeWithoutBlobStore(t *testing.T) {
	f := localFabric(t)
	sender, node := f.node(newBucket(f).use), f.node()
	hostKeyed(node, "T.upload", firstWord, nil,
		step("", func(_ context.Context, f *textFlow, input string) (mats.Outcome, error) {
			if strings.HasSuffix(input, "awaits") {
				return codegen.AwaitOutcome(f.Stage, "Never", input)
			}
			return mats.Outcome{}, &mats.Failure{Code: "no"}
		}))
	upload := codegen.NewEndpoint[string, string](sender, "T.upload", firstWord)
	f.start(sender, node)
	f.check(upload.Send(f.ctx, "a awaits"))
	f.check(upload.Send(f.ctx, "a fails", mats.Attach("file", largeFile)))
	f.awaitStatus(node, "T.upload", "a", mats.Awaiting, 1)
	f.check(codegen.Cancel(f.ctx, node, "T.upload", "a", nil))
	f.wantNoKeyLeft()
	f.wantDead("T.upload", "failure", "0", "no")
}

func TestFailureReachesAKeyedEndpointThatIsRepliedTo(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	failing := hostFunc(node, "T.failing", func(context.Context, *mats.Stage, string) (string, error) { return "", &mats.Failure{Code: "no"} })
	hostKeyed(node, "T.done", firstWord, nil,
		step("", noteAndReply).Catch(func(_ noStages, ctx context.Context, f *textFlow, failure *mats.Failure) (mats.Outcome, error) {
			return noteAndReply(ctx, f, failure.Code)
		}))
	f.start(node)
	f.check(failing.Request(f.ctx, "a", codegen.NewReplyTo[string]("T.done", "")))
	f.wantNotes("no")
}

func TestRequestGoesOnAfterAnEarlyOneThatAReplicaWithoutKeysHasRun(t *testing.T) {
	f, clock := localFabric(t), newSetClock(time.Now())
	node := f.node(clock.use)
	sequence := hostSequence(node)
	f.start(node)
	tx := f.store.DB().MustBegin()
	f.check(sequence.Send(f.ctx, "a lost", mats.InTx(tx)))
	tx.MustExec("DELETE FROM mats_outbox")
	f.check(tx.Commit())
	f.check(sequence.Send(f.ctx, "a early"))
	f.eventually("it is parked", func() bool { return f.count("mats_waits") == 1 })
	f.store.DB().MustExec("DELETE FROM mats_waits") // The first release lets the timer end that wait.

	f.check(sequence.Send(f.ctx, "a 0"))
	f.eventually("the next is parked", func() bool { return f.count("mats_waits") == 1 })
	clock.set(clock.Now().Add(10 * time.Second))
	f.wantNotes("a 0 is 0")
}
