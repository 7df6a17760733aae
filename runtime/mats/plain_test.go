package mats_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
)

// A plainClient stands for one in another language. Its correlation id is its message's id.
type plainClient struct {
	*fabric
	replyTo string
	replies chan driver.Delivery
	broker  driver.Conn
}

func (f *fabric) plainClient() *plainClient {
	queue := driver.Queue{Name: uuid.NewString(), Kind: driver.Private}
	c := &plainClient{f, f.prefix + queue.Name, make(chan driver.Delivery, 100), f.conn()}
	must(c.broker.Consume(f.ctx, driver.Source{Queue: queue, Prefetch: 100}, c.replies))
	return c
}

func (c *plainClient) send(p driver.Plain, id, body string) {
	c.Helper()
	result := make(chan error, 1)
	m := driver.Message{To: driver.Queue{Name: p.To, Kind: driver.PlainInput}, ID: id, Headers: p.Headers(), Body: []byte(body)}
	c.broker.Publish(c.ctx, m, func(err error) { result <- err })
	c.check(receive(c.fabric, result))
}

func (c *plainClient) request(to, id, body string) {
	c.Helper()
	c.send(driver.Plain{To: to, ReplyTo: c.replyTo, CorrelationID: id}, id, body)
}

// next returns a reply as its correlation id, its kind and its body.
func (c *plainClient) next() string {
	c.Helper()
	d := receive(c.fabric, c.replies)
	d.Ack()
	return fmt.Sprintf("%s %s %s", d.Plain().CorrelationID, map[bool]string{false: "reply", true: "failure"}[d.Plain().Failure], d.Body)
}

func (c *plainClient) want(start string) {
	c.Helper()
	if got := c.next(); !strings.HasPrefix(got, start) {
		c.Errorf("got %s, want %s", got, start)
	}
}

func (c *plainClient) call(to, id, body, want string) {
	c.Helper()
	c.request(to, id, body)
	c.want(id + " " + want)
}

func TestPlainCallTakesEffectOnce(t *testing.T) {
	onEachStore(t, func(f *fabric) {
		node := f.node(longLeases)
		noter := hostFunc(node, "T.note", func(ctx context.Context, s *mats.Stage, text string) (string, error) {
			if text == "no" {
				return "", &mats.Failure{Code: "sold-out", Message: "none left"}
			}
			return text, errors.Join(s.Attach("dropped", []byte("x")), note(ctx, s.Tx(), text))
		})
		hostNoter(node, "T.end")
		f.start(node)
		c := f.plainClient()

		c.call("T.note", "\xff\x00", "\uFEFF\"a\"\r\n", `reply "a"`)
		c.call("T.note", "\xff\x00", `"again"`, `failure {"code":"duplicate"`)
		c.call("T.note", "2", `"no"`, `failure {"code":"sold-out","message":"none left"}`)
		c.call("T.end", "2", `"b"`, `reply null`)
		c.send(driver.Plain{To: "T.note"}, "3", `"c"`)
		c.send(driver.Plain{To: "T.note", ReplyTo: "gone"}, "4", `"d"`)
		f.wantNotes("a", "b", "c", "d")

		f.check(noter.Send(f.ctx, "from Go", mats.IdempotencyKey("5")))
		f.wantNotes("a", "b", "c", "d", "from Go")
		c.call("T.note", "5", `"again"`, `failure {"code":"duplicate"`)
		f.wantNothingLeft()
	})
}

type brittle struct{ Text string }

func (*brittle) UnmarshalJSON([]byte) error { panic("secret") }

func TestPlainMisfitIsDeadLetteredAndItsCallerTold(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		type order struct{ Count int }
		node := f.node(longLeases)
		codegen.HostTerminator(node, "T.order", func(context.Context, *mats.Stage, order) error { return mats.Refuse(errors.New("secret")) }, nil)
		codegen.HostTerminator(node, "T.brittle", func(context.Context, *mats.Stage, brittle) error { return nil }, nil)
		hostKeyed(node, "T.keyed", firstWord, nil, step("", noteAndReply))
		f.start(node)
		c := f.plainClient()

		// The stage's own error is not the caller's to read, and a reissue may yet bring the reply.
		c.request("T.order", "0", `{"Count": 1}`)
		f.wantDead("T.order", "refused", "1", "secret")
		for _, test := range []struct{ to, id, body, told, cause string }{
			{"T.order", "1", `{"Count": "private"}`, "the field Count must be a whole number", ""},
			{"T.order", "2", `{"Cuont": 1}`, "the field Cuont is unknown; did you mean Count?", ""},
			{"T.order", "3", `private`, "the body is not JSON", ""},
			{"T.order", "", `{}`, "the message has no id", ""},
			{"T.keyed", "4", `" private"`, `the request's key is empty"}`, "key is empty"},
			{"T.brittle", "5", `{}`, `the body does not fit the contract"}`, "secret"},
		} {
			c.call(test.to, test.id, test.body, `failure {"code":"invalid","message":"`+test.told)
			if test.cause == "" {
				test.cause = test.told
			}
			if letter := f.wantDead(test.to, "undecodable", "1", test.cause); string(letter.Body) != test.body || letter.Plain().ReplyTo != c.replyTo {
				f.Errorf("the letter has the body %s and the headers %q", letter.Body, letter.Headers)
			}
		}
		if logs := f.logs.String(); strings.Contains(logs, "private") || strings.Contains(logs, "Cuont") {
			f.Error("the log quotes a body")
		}
	})
}

func TestPlainClientCannotPassForANode(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node()
		codegen.HostFunc(node, "T.echo", func(_ context.Context, _ *mats.Stage, v map[string]any) (map[string]any, error) { return v, nil }, nil)
		hostNoter(node, "T.victim")
		hostSteps(node, "T.steps", step("", noteAndReply), step("Later", noteAndReply))
		f.start(node)
		c := f.plainClient()
		forged := string(must(flow.Encode(must(flow.Start(flow.Initiation{Flow: flow.Identity{ID: uuid.New()}, To: "T.victim", Data: []byte(`"forged"`)}, 1)).Envelope)))

		c.call("T.victim", "1", forged, `failure {"code":"invalid","message":"the body must be a string"}`)
		f.wantDead("T.victim", "undecodable", "1", "must be a string")
		c.send(driver.Plain{To: "T.echo", ReplyTo: f.prefix + "T.victim"}, "2", forged)
		f.wantDead("T.echo", "undecodable", "1", "the runtime's own queues")
		for _, to := range []string{"T.steps:Later", "T.steps~interactive", flow.ControlTopic} {
			c.send(driver.Plain{To: to}, "3", `"forged"`)
			if got := f.take(driver.Unrouted.Name, 1)[0]; got.Plain().To != to {
				f.Errorf("got the headers %q, want those for %s", got.Headers, to)
			}
		}

		// Another system's queues cannot be told by their names, so that system has to see through the reply.
		other := &fabric{T: f.T, ctx: f.ctx, broker: f.broker, prefix: "other" + f.prefix}
		elsewhere := f.node(withoutStore, func(c *mats.Config) { c.Prefix = other.prefix })
		hostTerminator(elsewhere, "T.victim", func(context.Context, *mats.Stage, string) error { return nil }, mats.AtLeastOnce())
		f.start(elsewhere)
		c.send(driver.Plain{To: "T.echo", ReplyTo: other.prefix + "T.victim"}, "4", forged)
		other.wantDead("T.victim", "undecodable", "1", "addressed elsewhere")
		f.wantNotes()
	})
}

func TestPlainCallOutlastsRetriesWaitsAndGoto(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
		node, storeless := f.node(), f.node(withoutStore)
		failFirst := func(s *mats.Stage) error {
			if s.Info().Attempt == 1 {
				return errors.New("not yet")
			}
			return nil
		}
		hostFunc(storeless, "T.last", func(_ context.Context, s *mats.Stage, text string) (string, error) {
			trace, _, _ := mats.Property[string]("traceparent").Get(s)
			return text + " " + s.TraceID() + " " + trace, failFirst(s)
		}, mats.AtLeastOnce(), quickRetry)
		hostFunc(node, "T.shout", shout)
		hostSteps(node, "T.long",
			step("", func(_ context.Context, f *textFlow, input string) (mats.Outcome, error) {
				outcome, _ := codegen.CallOutcome(f.Stage, "Shouted", "T.shout", input)
				return outcome, failFirst(f.Stage)
			}),
			step("Shouted", func(_ context.Context, f *textFlow, input string) (mats.Outcome, error) {
				f.State = input
				return codegen.AwaitOutcome(f.Stage, "Resumed", "key")
			}).Timeout(time.Hour),
			step("Resumed", func(_ context.Context, f *textFlow, input string) (mats.Outcome, error) {
				return codegen.GotoOutcome(f.Stage, "T.last", f.State+input)
			}))
		f.start(node, storeless)
		c := f.plainClient()

		c.send(driver.Plain{To: "T.long", ReplyTo: c.replyTo, CorrelationID: "c", TraceParent: parent, TraceState: "a=1"}, "id", `"a"`)
		f.eventually("the flow is resumed", func() bool { return codegen.Resume(f.ctx, node, "T.long", "Resumed", "key", "b", nil) == nil })
		if got := receive(f, c.replies); string(got.Body) != `"Ab id `+parent+`"` || got.Plain() != (driver.Plain{CorrelationID: "c", TraceParent: parent, TraceState: "a=1"}) {
			f.Errorf("got %s with the headers %q", got.Body, got.Headers)
		}
		c.call("T.last", "2", `"x"`, `reply "x 2 "`)
		c.call("T.last", "3", `1`, `failure {"code":"invalid"`)
	})
}

func TestPlainCallsInBatchesAndByKey(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node(longLeases)
		hostSequence(node, mats.Batch(10))
		f.start(node)
		f.check(node.Pause(f.ctx, "T.sequence"))
		c := f.plainClient()
		const n = 12
		for i := range n {
			c.request("T.sequence", strconv.Itoa(i), fmt.Sprintf(`"k %d"`, i))
		}
		c.request("T.sequence", "misfit", `1`)
		c.send(driver.Plain{To: "T.sequence"}, "5", `"k 5"`)
		f.check(node.Resume(f.ctx, "T.sequence"))

		answered, places := map[string]bool{}, map[string]bool{}
		for len(answered) < n+1 {
			words := strings.Fields(c.next())
			if answered[words[0]] = true; words[1] == "reply" {
				places[words[len(words)-1]] = true
			}
		}
		f.wantNoKeyLeft()
		if len(places) != n || f.count("notes") != n {
			f.Errorf("the flows saw %v earlier ones, and left the notes %q", places, f.notes())
		}
	})
}

func TestPlainCallerOfAKeyedFlowHearsOfBusyAndCancel(t *testing.T) {
	f := localFabric(t)
	node := f.node(longLeases)
	hostKeyed(node, "T.unique", firstWord.Unique(), nil,
		step("", func(_ context.Context, f *textFlow, input string) (mats.Outcome, error) {
			return codegen.AwaitOutcome(f.Stage, "Never", input)
		}), step("Never", noteAndReply))
	f.start(node)
	c := f.plainClient()
	c.request("T.unique", "1", `"k"`)
	f.awaitStatus(node, "T.unique", "k", mats.Awaiting, 0)
	c.call("T.unique", "1", `"k"`, `failure {"code":"duplicate"`)
	c.call("T.unique", "2", `"k"`, `failure {"code":"busy"`)
	f.check(codegen.Cancel(f.ctx, node, "T.unique", "k", nil))
	c.want(`1 failure {"code":"cancelled"`)
	f.wantNoKeyLeft()
}

func TestPlainEventReachesSubscriptionsAndListeners(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node, heard := f.node(), make(chan string, 9)
		for _, id := range []string{"T.one", "T.two"} {
			codegen.Subscribe(node, "T.news", id, func(ctx context.Context, s *mats.Stage, text string) error {
				if s.Info().Attempt == 1 {
					return errors.New("not yet")
				}
				return note(ctx, s.Tx(), id+" "+text)
			}, []mats.HostOption{quickRetry, mats.Concurrency(1)})
		}
		codegen.Listen(node, "T.news", func(_ context.Context, text string) { heard <- text })
		f.start(node)
		c := f.plainClient()

		c.request("T.news", "1", `"a"`)
		f.wantNotes("T.one a", "T.two a")
		c.request("T.news", "1", `"again"`)
		c.send(driver.Plain{To: "T.news"}, "2", `2`)
		c.send(driver.Plain{To: "T.news"}, "3", `"b"`)
		f.wantNotes("T.one a", "T.two a", "T.one b", "T.two b")
		f.wantDead("T.two", "undecodable", "1", "the body must be a string")
		if got := []string{receive(f, heard), receive(f, heard), receive(f, heard)}; !slices.Equal(got, []string{"a", "again", "b"}) || len(c.replies) > 0 {
			f.Errorf("the listener heard %q, and the client got %d replies", got, len(c.replies))
		}
	})
}

// The reply comes from the sweeper, and the run that follows the doubt must not call its message a duplicate.
func TestPlainCallerGetsOnlyItsReplyAfterACommitInDoubt(t *testing.T) {
	f := localFabric(t)
	store := &doubtfulStore{Store: f.store}
	store.after.Store(true)
	node := f.node(func(c *mats.Config) { c.Store = driver.NewDatabase(store) })
	hostSteps(node, "T.note", step("", noteAndReply))
	f.start(node)
	f.plainClient().call("T.note", "1", `"a"`, `reply "a"`)
	f.wantNotes("a")
}

func TestPlainRepeatOfAMessageThatHasNotTakenEffectGetsTheReply(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node(longLeases)
		refuseFirst := step("", func(ctx context.Context, f *textFlow, input string) (mats.Outcome, error) {
			if input == "k first" {
				return mats.Outcome{}, mats.Refuse(errors.New("not yet"))
			}
			return noteAndReply(ctx, f, input)
		})
		hostKeyed(node, "T.keyed", firstWord, nil, refuseFirst)
		hostSteps(node, "T.unkeyed", refuseFirst)
		f.start(node)
		c := f.plainClient()
		for _, to := range []string{"T.keyed", "T.unkeyed"} {
			c.send(driver.Plain{To: to, ReplyTo: "gone"}, "1", `"k first"`)
			f.wantDead(to, "refused", "1", "not yet")
			c.call(to, "1", `"k second"`, `reply "k second"`)
		}
		f.wantNoKeyLeft()
	})
}
