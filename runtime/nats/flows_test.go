package nats_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	natsio "github.com/nats-io/nats.go"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/nats"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

// A fabric is a prefix on the shared server and a database, for one test.
type fabric struct {
	*testing.T
	ctx    context.Context
	config mats.Config
	// heard gets what the stages have to tell the test.
	heard chan string
}

func newFabric(t *testing.T) *fabric {
	t.Parallel()
	store, err := sqlite.Open(filepath.Join(t.TempDir(), "db"))
	check(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(func() { cancel(); store.Close() })
	config := mats.Config{App: "test", Prefix: rand.Text()[:8] + ".", Broker: nats.New(testserver.NATS(t).URL()), Store: store, Logger: quiet.Logger}
	return &fabric{t, ctx, config, make(chan string, 100)}
}

// start returns a running node with what host has added.
func (f *fabric) start(host func(*mats.Node)) *mats.Node {
	node, err := mats.New(f.config)
	check(f.T, err)
	f.Cleanup(func() { check(f.T, node.Stop(f.ctx)) })
	host(node)
	check(f.T, node.Start(f.ctx))
	return node
}

// tell returns a terminator's function that tells the test of its request.
func (f *fabric) tell(who string) func(context.Context, *mats.Stage, string) error {
	return func(_ context.Context, _ *mats.Stage, text string) error { f.heard <- who + " " + text; return nil }
}

// wantHeard takes any order.
func (f *fabric) wantHeard(want ...string) {
	f.Helper()
	got := map[string]bool{}
	for range want {
		got[drivertest.Await(f.T, f.heard)] = true
	}
	for _, text := range want {
		if !got[text] {
			f.Fatalf("heard %v, want %q", got, want)
		}
	}
}

func (f *fabric) wantReply(node *mats.Node, id, request, want string, options ...mats.SendOption) {
	f.Helper()
	reply, err := codegen.NewEndpoint[string, string](node, id).Call(f.ctx, request, options...)
	if failure, failed := errors.AsType[*mats.Failure](err); failed {
		reply, err = "failed: "+failure.Code, nil
	}
	if err != nil || reply != want {
		f.Errorf("%s gave %.100q, %v; want %.100q", id, reply, err, want)
	}
}

// deadLetters returns those of an endpoint as they come, and the most that a body may hold.
func (f *fabric) deadLetters(endpoint string) (_ <-chan driver.Delivery, limit int) {
	conn, err := f.config.Broker.Connect(f.ctx, driver.Client{Prefix: f.config.Prefix, Logger: quiet.Logger})
	check(f.T, err)
	f.Cleanup(func() { conn.Close(f.ctx) })
	letters := make(chan driver.Delivery, 10)
	_, err = conn.Consume(f.ctx, driver.Source{Queue: driver.Queue{Name: endpoint + "~dead"}, Prefetch: 10}, letters)
	check(f.T, err)
	return letters, conn.Limits().BodySize
}

func (f *fabric) wantDead(letters <-chan driver.Delivery, cause string) driver.Delivery {
	f.Helper()
	letter := drivertest.Await(f.T, letters)
	if got := letter.Headers["mats-error"]; !strings.Contains(got, cause) {
		f.Errorf("a dead letter has the error %q, want one with %q", got, cause)
	}
	return letter
}

type textFlow struct {
	*mats.Stage
	State string
}

type textStep = codegen.Step[struct{}, textFlow]

// step is an endpoint's first stage if it has no name.
func step(name string, run func(*textFlow, string) (mats.Outcome, error)) textStep {
	return codegen.NextStep(name, func(_ struct{}, _ context.Context, f *textFlow, input string) (mats.Outcome, error) {
		return run(f, input)
	})
}

func replying(f *textFlow, input string) (mats.Outcome, error) {
	return codegen.ReplyOutcome(f.Stage, f.State+input)
}

func hostSteps(node *mats.Node, id string, steps ...textStep) {
	codegen.HostStages(node, id, struct{}{}, []mats.HostOption{mats.Retry(mats.RetryPolicy{Attempts: 2, Delay: time.Millisecond})}, steps...)
}

func hostGather(node *mats.Node, id, callee string, then func(*textFlow, string) (mats.Outcome, error)) {
	hostSteps(node, id,
		step("", func(f *textFlow, input string) (mats.Outcome, error) {
			return codegen.GatherOutcome(f.Stage, "All", callee, strings.Fields(input))
		}),
		codegen.GatherStep("All", func(_ struct{}, _ context.Context, f *textFlow, replies []string) (mats.Outcome, error) {
			return then(f, strings.Join(replies, "+"))
		}))
}

func hostAwait(node *mats.Node, id string) {
	hostSteps(node, id,
		step("", func(f *textFlow, input string) (mats.Outcome, error) {
			f.State = input
			return codegen.AwaitOutcome(f.Stage, "Resumed", "key")
		}),
		codegen.AwaitStep("Resumed", func(_ struct{}, _ context.Context, f *textFlow, input string) (mats.Outcome, error) {
			return replying(f, input)
		}))
}

// noise returns text that compresses to no less than size bytes.
func noise(size int) string {
	data := make([]byte, size)
	rand.Read(data)
	return base64.StdEncoding.EncodeToString(data)
}

func TestEveryKindOfFlow(t *testing.T) {
	f := newFabric(t)
	calling := func(callee string) textStep {
		return step("", func(f *textFlow, input string) (mats.Outcome, error) {
			f.State = "got "
			return codegen.CallOutcome(f.Stage, "Back", callee, input)
		})
	}
	key := codegen.KeyOf(func(text string) string { return text })
	f.start(func(node *mats.Node) {
		codegen.HostFunc(node, "T.upper", func(_ context.Context, _ *mats.Stage, text string) (string, error) { return strings.ToUpper(text), nil }, nil)
		codegen.HostTerminator(node, "T.end", f.tell("end"), nil)
		codegen.HostTerminator(node, "T.keyed", f.tell("keyed"), codegen.Keyed(nil, key))
	})
	node := f.start(func(node *mats.Node) {
		hostSteps(node, "T.call", calling("T.upper"), step("Back", replying))
		hostSteps(node, "T.timeout", calling("T.nobody"), step("Back", replying).Timeout(10*time.Millisecond))
		hostSteps(node, "T.saga", calling("T.upper"), step("Back", func(f *textFlow, _ string) (mats.Outcome, error) {
			return codegen.FailOutcome(f.Stage, &mats.Failure{Code: "no"})
		}).Undo("T.end"))
		hostSteps(node, "T.goto", step("", func(f *textFlow, input string) (mats.Outcome, error) {
			return codegen.NextOutcome(f.Stage, "On", input)
		}),
			step("On", func(f *textFlow, input string) (mats.Outcome, error) {
				return codegen.GotoOutcome(f.Stage, "T.upper", input)
			}))
		hostGather(node, "T.gather", "T.upper", replying)
		hostAwait(node, "T.await")
	})
	f.wantReply(node, "T.call", "a", "got A")
	f.wantReply(node, "T.call", "b", "got B", mats.Interactive(), mats.NonPersistent())
	f.wantReply(node, "T.goto", "c", "C")
	f.wantReply(node, "T.gather", "d e", "D+E")
	f.wantReply(node, "T.timeout", "", "failed: timeout")
	f.wantReply(node, "T.saga", "undone", "failed: no")

	check(t, codegen.NewTerminator[string](node, "T.end").Send(f.ctx, "later", mats.After(10*time.Millisecond)))
	check(t, codegen.NewTerminator(node, "T.keyed", key).Send(f.ctx, "k"))
	check(t, codegen.NewEndpoint[string, string](node, "T.await").Request(f.ctx, "parked, ", codegen.NewReplyTo[string]("T.end", struct{}{})))
	testserver.Eventually(t, "the flow is resumed", func() bool { return codegen.Resume(f.ctx, node, "T.await", "Resumed", "key", "resumed", nil) == nil })
	f.wantHeard("end UNDONE", "end later", "keyed k", "end parked, resumed")
}

func TestEventsReachEachSubscriptionAndListener(t *testing.T) {
	f := newFabric(t)
	var node *mats.Node
	for _, name := range []string{"a", "b"} {
		node = f.start(func(node *mats.Node) {
			codegen.Subscribe(node, "T.news", "T."+name, func(ctx context.Context, s *mats.Stage, text string) error { return f.tell(name)(ctx, s, text[:1]) }, nil)
			codegen.Listen(node, "T.news", func(_ context.Context, text string) { f.heard <- name + " listens " + text[:1] })
		})
	}
	// The second fits only when it is compressed, which its plain copy is not.
	for _, event := range []string{"1", strings.Repeat("2", 2<<20)} {
		check(t, codegen.NewTopic[string](node, "T.news").Publish(f.ctx, event))
		f.wantHeard("a "+event[:1], "b "+event[:1], "a listens "+event[:1], "b listens "+event[:1])
	}
}

func TestSingleActiveIsTakenOver(t *testing.T) {
	f := newFabric(t)
	replica := func(name string) *mats.Node {
		return f.start(func(node *mats.Node) {
			codegen.HostTerminator(node, "T.solo", f.tell(name), []mats.HostOption{mats.SingleActive()})
		})
	}
	first, second := replica("first"), replica("second")
	solo := codegen.NewTerminator[string](second, "T.solo")
	check(t, errors.Join(solo.Send(f.ctx, "1"), solo.Send(f.ctx, "2"), solo.Send(f.ctx, "3", mats.Interactive())))
	f.wantHeard("first 1", "first 2", "first 3")
	check(t, errors.Join(first.Stop(f.ctx), solo.Send(f.ctx, "4")))
	f.wantHeard("second 4")
}

func TestANodeWithoutADatabaseRetries(t *testing.T) {
	f := newFabric(t)
	f.config.Store = nil
	var runs atomic.Int32
	node := f.start(func(node *mats.Node) {
		codegen.HostFunc(node, "T.flaky", func(context.Context, *mats.Stage, string) (string, error) {
			if runs.Add(1) < 3 {
				return "", errors.New("not yet")
			}
			return "at last", nil
		}, []mats.HostOption{mats.AtLeastOnce(), mats.Retry(mats.RetryPolicy{Attempts: 3, Delay: 10 * time.Millisecond})})
	})
	f.wantReply(node, "T.flaky", "", "at last")
}

func TestAMessagePastTheServersLimitIsRefusedBeforeTheCommit(t *testing.T) {
	f := newFabric(t)
	letters, limit := f.deadLetters("T.big")
	node := f.start(func(node *mats.Node) {
		codegen.HostTerminator(node, "T.end", f.tell("end"), nil)
		hostSteps(node, "T.big", step("", func(f *textFlow, input string) (mats.Outcome, error) {
			if input == "plain" {
				return replying(f, strings.Repeat("a", limit))
			}
			f.State = noise(limit)
			return codegen.AwaitOutcome(f.Stage, "Resumed", "key")
		}), codegen.AwaitStep("Resumed", func(_ struct{}, _ context.Context, f *textFlow, input string) (mats.Outcome, error) {
			return replying(f, input)
		}))
	})
	end, cause := codegen.NewTerminator[string](node, "T.end"), fmt.Sprintf("the limit is %d, which follows from the broker's", limit)
	err := node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error { return end.Send(ctx, noise(limit)) })
	if !errors.Is(err, mats.ErrUnsendable) || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want ErrUnsendable with %q", err, cause)
	}
	check(t, end.Send(f.ctx, "nearly", mats.Attach("file", make([]byte, limit-1000))))
	f.wantHeard("end nearly")

	// No resume could carry this flow on.
	check(t, codegen.NewTerminator[string](node, "T.big").Send(f.ctx, "await"))
	f.wantDead(letters, cause)

	_, js := connectPlainly(t, testserver.NATS(t).URL())
	request := func(id, body string) {
		header := natsio.Header{"Mats-Id": {id}, "Mats-Reply-To": {"inbox"}}
		_, err := js.PublishMsg(f.ctx, &natsio.Msg{Subject: f.config.Prefix + "~json.T.big", Header: header, Data: []byte(body)})
		check(t, err)
	}
	request("1", `"plain"`)
	f.wantDead(letters, "as a reply in plain JSON, and "+cause)

	// The server takes this from a client, but would not with the headers of a dead letter.
	body := strconv.Quote(strings.Repeat("a", 1<<20-200))
	request("2", body)
	if got := string(f.wantDead(letters, "part 1 of 2").Body) + string(f.wantDead(letters, "part 2 of 2").Body); got != body {
		t.Errorf("the letters hold %d bytes that differ from the %d sent", len(got), len(body))
	}
}

func TestAGatherTooLargeForItsDeadLetterStaysParked(t *testing.T) {
	f := newFabric(t)
	letters, limit := f.deadLetters("T.gather")
	var mended atomic.Bool
	node := f.start(func(node *mats.Node) {
		codegen.HostFunc(node, "T.half", func(context.Context, *mats.Stage, string) (string, error) { return noise(limit / 2), nil }, nil)
		hostGather(node, "T.gather", "T.half", func(flow *textFlow, all string) (mats.Outcome, error) {
			if !mended.Load() {
				return mats.Outcome{}, errors.New("broken")
			}
			f.heard <- strconv.Itoa(len(all))
			return replying(flow, "")
		})
	})
	check(t, codegen.NewTerminator[string](node, "T.gather").Send(f.ctx, "a b c"))
	again := f.wantDead(letters, "broken").Message
	mended.Store(true)
	conn, err := f.config.Broker.Connect(f.ctx, driver.Client{Prefix: f.config.Prefix})
	check(t, err)
	defer conn.Close(f.ctx)
	again.To = driver.Queue{Name: again.Headers["mats-stage"]}
	conn.Publish(f.ctx, again, func(err error) { f.heard <- fmt.Sprint(err) })
	f.wantHeard("<nil>", strconv.Itoa(3*len(noise(limit/2))+len("++")))
}

func TestLargeAttachmentsNeedOnlyTheBroker(t *testing.T) {
	f := newFabric(t)
	store := nats.New(testserver.NATS(t).URL()).Blobs(f.config.Prefix)
	t.Cleanup(func() { store.Close() })
	f.config.Blobs = store
	// Those after the first are each too small for a blob, and together too large for a message.
	files, options := map[string][]byte{}, []mats.SendOption{}
	for i, size := range []int{3 << 20, 100, 180_000, 181_000, 182_000, 183_000, 184_000} {
		name := strconv.Itoa(i)
		files[name] = []byte(noise(size))
		options = append(options, mats.Attach(name, files[name]))
	}
	node := f.start(func(node *mats.Node) {
		codegen.HostFunc(node, "T.echo", func(_ context.Context, s *mats.Stage, text string) (_ string, err error) {
			for name := range files {
				data, loading := s.Attachment(name)
				err = errors.Join(err, loading, s.Attach(name, data))
			}
			return text, err
		}, nil)
	})
	var got map[string][]byte
	f.wantReply(node, "T.echo", "sent", "sent", append(options, mats.ReplyAttachments(&got))...)
	for name, want := range files {
		if !bytes.Equal(got[name], want) {
			t.Errorf("attachment %s came back as %d bytes that differ from the %d sent", name, len(got[name]), len(want))
		}
	}
}

func TestOnlyAnImportLinksALibrary(t *testing.T) {
	t.Parallel()
	for library, packages := range map[string][]string{
		"github.com/nats-io/": {"../mats", "../codegen", "../rabbit", "../blobs", "../admin", "../monitor", "../matstest", "../socket"},
		"gocloud.dev/":        {"."},
		"amqp091":             {"."},
	} {
		linked, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, packages...)...).Output()
		if err != nil || bytes.Contains(linked, []byte(library)) {
			t.Errorf("%v link %s, or cannot be listed: %v", packages, library, err)
		}
	}
}
