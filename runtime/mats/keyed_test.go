package mats_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
)

// firstWord keys a request by its first word.
var firstWord = codegen.KeyOf(func(request string) string {
	key, _, _ := strings.Cut(request, " ")
	return key
})

func hostKeyed(node *mats.Node, id string, key codegen.Key[string], options []mats.HostOption, steps ...textStep) mats.Endpoint[string, string] {
	codegen.HostStages(node, id, noStages{}, codegen.Keyed(options, key), steps...)
	return codegen.NewEndpoint[string, string](node, id, key)
}

func noteAndReply(ctx context.Context, f *textFlow, input string) (mats.Outcome, error) {
	if err := note(ctx, f.Tx(), input); err != nil {
		return mats.Outcome{}, err
	}
	return codegen.ReplyOutcome(f.Stage, input)
}

func (f *fabric) awaitStatus(node *mats.Node, id, key string, activity mats.Activity, queued int) (status mats.Status) {
	f.Helper()
	f.eventually(fmt.Sprintf("%s is %s with %d queued", key, activity, queued), func() bool {
		status, _ = codegen.Status(f.ctx, node, id, key)
		return status.Activity == activity && status.Queued == queued
	})
	return status
}

func (f *fabric) wantNoKeyLeft() {
	f.Helper()
	f.wantNothingLeft()
	f.eventually("no key is left", func() bool { return f.count("mats_keys") == 0 })
}

// hostSequence hosts an endpoint of two stages that counts the flows of each key in the table
// of notes. A flow fails once at each stage, and notes its request with its place.
func hostSequence(node *mats.Node, options ...mats.HostOption) mats.Endpoint[string, string] {
	failOnce := func(f *textFlow, input string) error {
		if f.Info().Attempt == 1 && strings.HasSuffix(input, "3") {
			return errors.New("not yet")
		}
		return nil
	}
	return hostKeyed(node, "T.sequence", firstWord, append(options, quickRetry),
		step("", func(ctx context.Context, f *textFlow, input string) (mats.Outcome, error) {
			var earlier int
			key, _, _ := strings.Cut(input, " ")
			if err := f.Tx().GetContext(ctx, &earlier, f.Tx().Rebind("SELECT count(*) FROM notes WHERE note LIKE ?"), key+" %"); err != nil {
				return mats.Outcome{}, err
			}
			outcome, _ := codegen.NextOutcome(f.Stage, "Note", fmt.Sprintf("%s is %d", input, earlier))
			return outcome, failOnce(f, input)
		}),
		step("Note", func(ctx context.Context, f *textFlow, input string) (mats.Outcome, error) {
			if err := failOnce(f, input); err != nil {
				return mats.Outcome{}, err
			}
			return noteAndReply(ctx, f, input)
		}))
}

func TestRequestsOfAKeyTakeTurnsInTheOrderSent(t *testing.T) {
	for name, options := range map[string][]mats.HostOption{"alone": nil, "batched": {mats.Batch(10)}} {
		t.Run(name, func(t *testing.T) {
			onEachStore(t, func(f *fabric) {
				nodes := []*mats.Node{f.node(), f.node()}
				clients := []mats.Endpoint[string, string]{hostSequence(nodes[0], options...), hostSequence(nodes[1], options...)}
				f.start(nodes...)
				var want []string
				for i := range 20 {
					for _, key := range []string{"a", "b"} {
						request := fmt.Sprint(key, " ", i)
						want = append(want, fmt.Sprint(request, " is ", i))
						switch client := clients[i%2]; i % 3 {
						case 0:
							f.check(client.Send(f.ctx, request, mats.IdempotencyKey(request)))
							f.check(client.Send(f.ctx, key+" 0", mats.IdempotencyKey(key+" 0")))
						case 1:
							f.check(nodes[i%2].Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error { return client.Send(ctx, request) }))
						default: // The sweeper sends this one, so the next overtakes it.
							tx := f.store.DB().MustBegin()
							f.check(client.Send(f.ctx, request, mats.InTx(tx)))
							f.check(tx.Commit())
						}
					}
				}
				slices.Sort(want)
				f.wantNotes(want...)
				f.wantNoKeyLeft()
			})
		})
	}
}

func TestWaitingRequestsHoldNoWorker(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		node := f.node()
		release := make(chan struct{})
		slow := hostKeyed(node, "T.slow", firstWord, []mats.HostOption{mats.Concurrency(2)},
			step("", func(_ context.Context, f *textFlow, input string) (mats.Outcome, error) {
				if input == "a 0" {
					<-release
				}
				return codegen.ReplyOutcome(f.Stage, input)
			}))
		f.start(node)
		for i := range 10 {
			f.check(slow.Send(f.ctx, fmt.Sprint("a ", i), mats.TraceID(fmt.Sprint("t", i))))
		}
		if status := f.awaitStatus(node, "T.slow", "a", mats.Ready, 9); status.Stage != "T.slow" || status.TraceID != "t0" || status.Since.IsZero() {
			f.Errorf("the status is %+v", status)
		}
		f.wantReply(slow, "b", "b")
		close(release)
		f.wantReply(slow, "a last", "a last", mats.NonPersistent())
		f.wantNoKeyLeft()
		if _, err := codegen.Status(f.ctx, node, "T.slow", "a"); !errors.Is(err, mats.ErrNotLive) {
			f.Errorf("got %v for a key that is free", err)
		}
	})
}

// hostTrip hosts an endpoint that books, and then waits as the request's last word says.
func hostTrip(node *mats.Node, key codegen.Key[string], broken *atomic.Bool) mats.Endpoint[string, string] {
	return hostKeyed(node, "T.trip", key, []mats.HostOption{mats.Retry(mats.RetryPolicy{Attempts: 2, Delay: time.Hour})},
		step("", func(_ context.Context, f *textFlow, input string) (mats.Outcome, error) {
			f.State = input
			return codegen.CallOutcome(f.Stage, "Book", "T.book", "room")
		}),
		step("Book", func(_ context.Context, f *textFlow, _ string) (mats.Outcome, error) {
			switch words := strings.Fields(f.State); words[1] {
			case "calls":
				return codegen.CallOutcome(f.Stage, "More", "T.book", "slow")
			case "gathers":
				return codegen.GatherOutcome(f.Stage, "All", "T.book", []string{"car", "slow"})
			case "sleeps":
				return codegen.NextOutcome(f.Stage, "Last", "woke", mats.After(time.Hour))
			case "retries":
				return mats.Outcome{}, errors.New("not now")
			case "dies":
				if broken.Load() {
					return mats.Outcome{}, mats.Refuse(errors.New("never"))
				}
			}
			return codegen.AwaitOutcome(f.Stage, "Approve", f.State)
		}).Undo("T.cancel"),
		step("More", noteAndReply).Catch(replyWithFailure).Timeout(time.Hour).Undo("T.cancel"),
		codegen.GatherResultsStep("All", func(_ noStages, ctx context.Context, f *textFlow, _ []mats.Result[string]) (mats.Outcome, error) {
			return noteAndReply(ctx, f, "gathered")
		}).Undo("T.cancel"),
		step("Last", noteAndReply),
		codegen.AwaitStep("Approve", func(_ noStages, _ context.Context, f *textFlow, input string) (mats.Outcome, error) {
			return codegen.NextOutcome(f.Stage, "Last", input)
		}))
}

func TestCancelEndsAFlowWhateverItIsDoing(t *testing.T) {
	booked := []string{"booked room", "cancelled room#"}
	for _, c := range []struct {
		doing    string
		activity mats.Activity
		stage    string
		due      bool
		notes    []string
	}{
		{"calls", mats.Calling, "More", true, []string{"booked slow", "cancelled slow#"}},
		{"gathers", mats.Calling, "All", false, []string{"booked car", "booked slow", "cancelled car#", "cancelled slow#"}},
		{"sleeps", mats.Sleeping, "Last", true, nil},
		{"awaits", mats.Awaiting, "Approve", false, nil},
	} {
		t.Run(c.doing, func(t *testing.T) {
			onEachStore(t, func(f *fabric) {
				node := f.node()
				release := make(chan struct{})
				hostBooker(node, release)
				trip := hostTrip(node, firstWord, nil)
				f.start(node)
				result := make(chan error, 1)
				go func() {
					_, err := trip.Call(f.ctx, "a "+c.doing)
					result <- err
				}()
				var status mats.Status
				f.eventually("the flow waits", func() bool {
					status, _ = codegen.Status(f.ctx, node, "T.trip", "a")
					return status.Stage == "T.trip:"+c.stage
				})
				if status.Activity != c.activity || status.Due.IsZero() == c.due {
					f.Errorf("the status is %+v", status)
				}

				errUndone := errors.New("undone")
				f.wantError(node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error {
					f.check(codegen.Cancel(ctx, node, "T.trip", "a", nil))
					return errUndone
				}), "undone")
				f.check(codegen.Cancel(f.ctx, node, "T.trip", "a", nil))
				if failure, _ := errors.AsType[*mats.Failure](receive(f, result)); failure == nil || failure.Code != mats.CodeCancelled {
					f.Errorf("the caller got %v", failure)
				}
				close(release)
				f.wantNotes(slices.Sorted(slices.Values(slices.Concat(booked, c.notes)))...)
				f.wantNoKeyLeft()
				if err := codegen.Cancel(f.ctx, node, "T.trip", "a", nil); !errors.Is(err, mats.ErrNotLive) {
					f.Errorf("a second cancel gave %v", err)
				}
			})
		})
	}
}

func TestCancelRollsBackTheStageThatIsRunning(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		node := f.node()
		began, release := make(chan struct{}, 1), make(chan struct{})
		slow := hostKeyed(node, "T.slow", firstWord, nil, step("", func(ctx context.Context, f *textFlow, input string) (mats.Outcome, error) {
			if input == "a first" {
				began <- struct{}{}
				<-release
			}
			return noteAndReply(ctx, f, input)
		}))
		f.start(node)
		f.check(slow.Send(f.ctx, "a first"))
		receive(f, began)
		f.check(codegen.Cancel(f.ctx, node, "T.slow", "a", nil))
		f.wantReply(slow, "a second", "a second")
		close(release)
		f.check(node.Stop(f.ctx))
		f.wantNotes("a second")
	})
}

func TestUniqueKeyRefusesWhileItsFlowIsLive(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		node := f.node()
		hostBooker(node, nil)
		trip := hostTrip(node, firstWord.Unique(), nil)
		f.start(node)
		f.check(trip.Send(f.ctx, "a awaits"))
		f.awaitStatus(node, "T.trip", "a", mats.Awaiting, 0)
		f.wantReply(trip, "a again", "failed: busy: T.trip already has a live flow for this key")
		f.check(trip.Send(f.ctx, "a again"))
		f.eventually("both are counted", func() bool { return node.Describe().BusyRefusals == 2 })
		if strings.Count(f.logs.String(), "its unique key has a live flow") != 1 {
			f.Error("the Send alone should be logged")
		}
		f.check(codegen.Resume(f.ctx, node, "T.trip", "Approve", "a awaits", "approved", nil))
		f.wantNotes("approved", "booked room")
		f.wantNoKeyLeft()
	})
}

func TestRetryingOrDeadFlowHoldsItsKey(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		node := f.node()
		var broken atomic.Bool
		broken.Store(true)
		hostBooker(node, nil)
		trip := hostTrip(node, firstWord, &broken)
		f.start(node)
		f.check(trip.Send(f.ctx, "a retries"))
		if status := f.awaitStatus(node, "T.trip", "a", mats.Retrying, 0); time.Until(status.Due) < 20*time.Minute {
			f.Errorf("the status is %+v", status)
		}

		f.check(trip.Send(f.ctx, "b dies"))
		f.check(trip.Send(f.ctx, "b awaits"))
		letter := f.wantDead("T.trip", "refused", "1", "never")
		f.awaitStatus(node, "T.trip", "b", mats.Dead, 1)
		abandon, needed := flow.Abandon(must(flow.Decode(letter.Body)), letter.Headers, 1)
		if !needed || letter.Headers[flow.HeaderKey] != "b" {
			f.Fatalf("the letter holds no key: %v", letter.Headers)
		}
		f.publish(driver.Message{To: driver.Queue{Name: abandon.Queue}, Body: must(flow.Encode(abandon.Envelope))})
		f.awaitStatus(node, "T.trip", "b", mats.Awaiting, 0)
		f.wantNotes("booked room", "booked room", "booked room", "cancelled room#")
	})
}

func TestBadKeyIsRefusedAtTheSend(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	keyed := hostKeyed(node, "T.keyed", firstWord, nil, step("", noteAndReply))
	f.start(node)
	f.wantError(keyed.Send(f.ctx, " x"), "key is empty")
	f.wantError(keyed.Send(f.ctx, strings.Repeat("k", 257)), "the limit is 256")
	f.wantError(keyed.Send(f.ctx, "a\x00"), "without NUL")
	f.check(codegen.NewEndpoint[string, string](node, "T.keyed").Send(f.ctx, " from a sender that knows of no key"))
	f.wantDead("T.keyed", "refused", "1", "key is empty")
}
