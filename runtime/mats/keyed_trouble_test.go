package mats_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
)

func TestCancelUndoesTheSuccessThatAStageHasFailedOn(t *testing.T) {
	for doing, activity := range map[string]mats.Activity{"retries": mats.Retrying, "dies": mats.Dead} {
		t.Run(doing, func(t *testing.T) {
			onEachStore(t, func(f *fabric) {
				node := f.node()
				var broken atomic.Bool
				broken.Store(true)
				hostBooker(node, nil)
				trip := hostTrip(node, firstWord, &broken)
				f.start(node)
				f.check(trip.Send(f.ctx, "a "+doing))
				f.awaitStatus(node, "T.trip", "a", activity, 0)
				f.check(codegen.Cancel(f.ctx, node, "T.trip", "a", nil))
				f.wantNotes("booked room", "cancelled room#")
				f.eventually("the flow is gone", func() bool { return f.count("mats_keys")+f.count("mats_waits")+f.count("mats_wait_parts") == 0 })
			})
		})
	}
}

func TestStageThatFailsAfterACancelLeavesNoDeadLetter(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	hostBooker(node, nil)
	began, release := make(chan struct{}), make(chan struct{})
	trip := hostKeyed(node, "T.trip", firstWord, nil, step("", calling("Book", "T.book")),
		step("Book", func(context.Context, *textFlow, string) (mats.Outcome, error) {
			close(began)
			<-release
			return mats.Outcome{}, mats.Refuse(errors.New("never"))
		}).Undo("T.cancel"))
	f.start(node)
	f.check(trip.Send(f.ctx, "a"))
	receive(f, began)
	f.check(codegen.Cancel(f.ctx, node, "T.trip", "a", nil))
	close(release)
	f.wantNotes("booked a", "cancelled a#")
	if strings.Contains(f.logs.String(), "dead-lettered") {
		f.Error("the cancelled flow has a dead letter")
	}
}

func TestRequestsGoOnWithoutAPredecessorThatWasNotAdmitted(t *testing.T) {
	for _, lost := range []bool{true, false} {
		t.Run(fmt.Sprint("lost=", lost), func(t *testing.T) {
			f, clock := localFabric(t), newSetClock(time.Now())
			sender := f.node(clock.use)
			client := codegen.NewEndpoint[string, string](sender, "T.sequence", firstWord)
			f.start(sender)
			f.check(client.Send(f.ctx, "a first"))
			f.wantNothingLeft()
			want := []string{"a 0 is 0", "a 1 is 1", "a 2 is 2"}
			if lost {
				f.take("T.sequence", 1)
			} else {
				keyless := f.node(clock.use)
				hostTerminator(keyless, "T.sequence", func(ctx context.Context, s *mats.Stage, _ string) error { return note(ctx, s.Tx(), "first") })
				f.start(keyless)
				f.wantNotes("first")
				f.check(keyless.Stop(f.ctx))
				want = append(want, "first")
			}
			node := f.node(clock.use)
			hostSequence(node)
			f.start(node)
			for _, request := range []string{"a 0", "a 1", "a 2"} {
				f.check(client.Send(f.ctx, request))
			}
			f.awaitWaits("early", 3)
			clock.set(clock.Now().Add(10 * time.Second))
			if lost {
				f.eventually("each is logged", func() bool { return strings.Count(f.logs.String(), "waits for an earlier one") == 3 })
				clock.set(clock.Now().Add(7 * 24 * time.Hour))
			}
			f.wantNotes(want...)
			f.eventually("no key is left", func() bool { return f.count("mats_keys")+f.count("mats_waits") == 0 })
		})
	}
}

func TestBlobsOfQueuedAndCancelledRequestsAreKeptAndThenReleased(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		bucket := newPrunedBucket(f)
		node := f.node(bucket.use, func(config *mats.Config) { config.Broker = repeatingBroker{config.Broker} })
		began, release := make(chan struct{}, 10), make(chan struct{})
		upload := hostKeyed(node, "T.upload", firstWord, nil, step("", func(ctx context.Context, f *textFlow, input string) (mats.Outcome, error) {
			if strings.HasSuffix(input, "cancelled") {
				began <- struct{}{}
				<-release
			}
			file, err := f.Attachment("file")
			if err != nil {
				return mats.Outcome{}, err
			}
			return noteAndReply(ctx, f, fmt.Sprint(input, " ", len(file)))
		}))
		f.start(node)
		for _, request := range []string{"a first cancelled", "a queued cancelled", "a kept"} {
			f.check(upload.Send(f.ctx, request, mats.Attach("file", largeFile)))
		}
		f.awaitStatus(node, "T.upload", "a", mats.Ready, 2)
		receive(f, began)
		if released := bucket.count("released/"); released > 0 {
			f.Errorf("%d blobs were released while their requests waited", released)
		}
		f.check(codegen.Cancel(f.ctx, node, "T.upload", "a", nil))
		f.check(codegen.Cancel(f.ctx, node, "T.upload", "a", nil))
		close(release)
		f.wantNotes("a kept 262144")
		f.wantNoKeyLeft()
		bucket.wantNoneLeft()
	})
}

func TestFirstStageThatCrashesKeepsItsTurn(t *testing.T) {
	for _, crashes := range []int{1, 4} {
		t.Run(fmt.Sprint(crashes, " times"), func(t *testing.T) {
			f := localFabric(t)
			sender, victim, began := f.node(), f.node(), make(chan struct{})
			hostKeyed(victim, "T.sequence", firstWord, nil, step("", func(ctx context.Context, _ *textFlow, _ string) (mats.Outcome, error) {
				close(began)
				<-ctx.Done()
				return mats.Outcome{}, ctx.Err()
			}))
			client := codegen.NewEndpoint[string, string](sender, "T.sequence", firstWord)
			f.start(sender)
			f.check(client.Send(f.ctx, "a 0"))
			request := f.take("T.sequence", 1)[0]
			f.publish(request)
			f.start(victim)
			receive(f, began)
			f.check(client.Send(f.ctx, "a 1"))
			f.awaitStatus(sender, "T.sequence", "a", mats.Ready, 1)
			ended, cancel := context.WithCancel(f.ctx)
			cancel()
			_ = victim.Stop(ended) // It abandons the stage.
			f.fetchAndReturn("T.sequence", 1)
			sum := sha256.Sum256(request.Body)
			must(f.store.AddRuns(f.ctx, driver.InboxKey{Stage: f.prefix + "T.sequence", MessageID: uuid.UUID(sum[:16])}, crashes, time.Now()))

			node := f.node()
			hostSequence(node)
			f.start(node)
			if crashes > 1 {
				letter := f.wantDead("T.sequence", "crash", "3", "the process died")
				f.awaitStatus(node, "T.sequence", "a", mats.Dead, 1)
				f.publish(driver.Message{To: request.To, Body: letter.Body})
			}
			f.wantNotes("a 0 is 0", "a 1 is 1")
			f.wantNoKeyLeft()
		})
	}
}

func TestDeletedRequestThatWasNeverAdmittedFreesThoseBehindIt(t *testing.T) {
	f := localFabric(t)
	sender, node := f.node(), f.node()
	client := codegen.NewEndpoint[string, string](sender, "T.hook", firstWord)
	f.start(sender)
	for _, request := range []string{"a 0", "a deleted", "a 2"} {
		f.check(client.Send(f.ctx, request))
	}
	requests := f.take("T.hook", 3)
	abandon, _ := flow.Abandon(must(flow.Decode(requests[1].Body)), nil, 1)
	requests[1].Body = must(flow.Encode(abandon.Envelope))
	f.publish(requests...)
	hostHook(node, true, time.Hour)
	f.start(node)
	f.awaitStatus(node, "T.hook", "a", mats.Awaiting, 2)
	f.check(f.hook(f.ctx, node, "a 2", "paid", holdLong))
	f.check(f.hook(f.ctx, node, "a 0", "paid"))
	f.wantNotes("a 0 paid", "a 2 paid")
	f.wantNoKeyLeft()
}

func TestAtLeastOnceStageSendsAnOrderedRequestOnce(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	sequence := hostSequence(node)
	var runs atomic.Int32
	forward := codegen.NewTerminator[string](node, "T.forward")
	f.start(node)
	f.check(forward.Send(f.ctx, "a 0"))
	request := f.take("T.forward", 1)[0]
	f.publish(request, request)

	forwarder := f.node()
	codegen.HostStages(forwarder, "T.forward", noStages{}, []mats.HostOption{mats.AtLeastOnce()},
		step("", func(ctx context.Context, f *textFlow, input string) (mats.Outcome, error) {
			runs.Add(1)
			if err := codegen.NewTerminator[string](forwarder, "T.sequence", firstWord).Send(ctx, input); err != nil {
				return mats.Outcome{}, err
			}
			return codegen.EndOutcome(f.Stage)
		}))
	f.start(forwarder)
	f.eventually("both copies have run", func() bool { return runs.Load() >= 2 })
	f.check(forwarder.Stop(f.ctx))
	f.wantReply(sequence, "a 1", "a 1 is 1")
}
