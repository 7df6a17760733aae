package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/mailbox"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/postgres"
)

// A service is two replicas that share a PostgreSQL database.
type service struct {
	*rig
	app, url string
	nodes    []*mats.Node
	// lists counts the queries for parked flows. They wait while hung is locked, and fail while away is set.
	lists atomic.Int64
	hung  sync.RWMutex
	away  atomic.Bool

	mu    sync.Mutex
	notes []string
	log   strings.Builder
}

type watchedStore struct {
	driver.Store
	*service
}

func (w watchedStore) ListWaits(ctx context.Context, query driver.WaitQuery) (driver.WaitPage, error) {
	w.lists.Add(1)
	w.hung.RLock()
	defer w.hung.RUnlock()
	if w.away.Load() {
		return driver.WaitPage{}, driver.ErrUnavailable
	}
	return w.Store.ListWaits(ctx, query)
}

func (s *service) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

func (s *service) logged(text string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Count(s.log.String(), text)
}

// withFlows returns a rig whose roll calls end. On a busy machine they may miss a replica.
func withFlows(t *testing.T) *rig {
	t.Parallel()
	r := onRabbit(t)
	r.Client = r.connect(2 * time.Second)
	return r
}

func (r *rig) service(app string) *service {
	s := &service{rig: r, app: app, url: testserver.Postgres(r)}
	s.start()
	return s
}

type (
	planFlow struct {
		*mats.Stage
		State string
	}
	planStages struct{}
	payment    struct{ Amount int }
)

// customer keys a request by its first word. The second says what its flow does.
var customer = codegen.KeyOf(func(request string) string { return strings.Fields(request)[0] })

func (s *service) start() {
	s.nodes = nil
	for range 2 {
		store := must(postgres.Open(s.url))
		node := must(mats.New(mats.Config{
			App: s.app, Broker: s.config.Broker, Prefix: s.config.Prefix, Logger: slog.New(slog.NewTextHandler(s, nil)),
			Store: driver.NewDatabase(watchedStore{driver.StoreOf(store), s}),
		}))
		s.host(node)
		s.check(node.Start(s.ctx))
		s.Cleanup(func() {
			_ = node.Stop(context.Background())
			_ = store.Close()
		})
		s.nodes = append(s.nodes, node)
	}
}

func (s *service) stop() {
	for _, node := range s.nodes {
		s.check(node.Stop(s.ctx))
	}
}

// host has APP.keyed and APP.plain, which differ only in the key, and the schedule APP.nightly.
func (s *service) host(node *mats.Node) {
	steps := []codegen.Step[planStages, planFlow]{
		codegen.StartStep(func(_ planStages, _ context.Context, f *planFlow, request string) (mats.Outcome, error) {
			switch words := strings.Fields(request); words[1] {
			case "awaits":
				return codegen.AwaitOutcome(f.Stage, "Paid", words[2])
			case "calls":
				return codegen.CallOutcome(f.Stage, "Charged", words[2], "x dies")
			case "retries":
				return mats.Outcome{}, errors.New("not now")
			case "dies":
				return mats.Outcome{}, mats.Refuse(errors.New("never"))
			}
			return s.note(f.Stage, request)
		}),
		codegen.NextStep("Charged", func(_ planStages, _ context.Context, f *planFlow, reply string) (mats.Outcome, error) {
			return s.note(f.Stage, reply)
		}).Catch(func(_ planStages, _ context.Context, f *planFlow, failure *mats.Failure) (mats.Outcome, error) {
			return s.note(f.Stage, failure.Message)
		}),
		codegen.AwaitStep("Paid", func(_ planStages, _ context.Context, f *planFlow, p payment) (mats.Outcome, error) {
			return s.note(f.Stage, fmt.Sprint("paid ", p.Amount))
		}),
	}
	options := []mats.HostOption{mats.Retry(mats.RetryPolicy{Attempts: 2, Delay: time.Hour, MaxDelay: time.Hour})}
	codegen.HostStages(node, s.app+".keyed", planStages{}, codegen.Keyed(options, customer), steps...)
	codegen.HostStages(node, s.app+".plain", planStages{}, options, steps...)
	mats.Schedule(node, s.app+".nightly", "0 3 29 2 *", "Europe/Oslo", func(_ context.Context, stage *mats.Stage, _ time.Time) error {
		s.noteOnCommit(stage, "tick "+stage.TraceID())
		return nil
	})
}

func (s *service) note(stage *mats.Stage, text string) (mats.Outcome, error) {
	s.noteOnCommit(stage, text)
	return codegen.ReplyOutcome(stage, text)
}

func (s *service) noteOnCommit(stage *mats.Stage, text string) {
	stage.AfterCommit(func(context.Context) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.notes = append(s.notes, text)
		return nil
	})
}

func (s *service) wantNotes(want ...string) {
	s.Helper()
	var got []string
	testserver.Eventually(s, fmt.Sprint("the stages have noted ", want), func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		got = slices.Clone(s.notes)
		return len(got) >= len(want)
	})
	s.equal(got, want)
}

// send gives a flow its request as a trace id.
func (s *service) send(name, request string, options ...mats.SendOption) {
	s.Helper()
	client := codegen.NewEndpoint[string, string](s.nodes[0], s.app+"."+name)
	if name == "keyed" {
		client = codegen.NewEndpoint[string, string](s.nodes[0], s.app+"."+name, customer)
	}
	s.check(client.Send(s.ctx, request, append(options, mats.TraceID(request))...))
}

// awaitFlows waits until a query gives these entries, each as "trace id: activity", in any order.
func (r *rig) awaitFlows(query admin.FlowQuery, want ...string) (page admin.FlowPage) {
	r.Helper()
	slices.Sort(want)
	testserver.Eventually(r, fmt.Sprint("the flows are ", want), func() bool {
		page = must(r.Flows(r.ctx, query))
		var got []string
		for _, f := range page.Flows {
			got = append(got, f.TraceID+": "+string(f.Activity))
		}
		slices.Sort(got)
		return slices.Equal(got, want) && len(page.Gaps) == 0
	})
	return page
}

// wholePage asks until every service has answered.
func (r *rig) wholePage(query admin.FlowQuery) (page admin.FlowPage) {
	r.Helper()
	testserver.Eventually(r, "the page has no gaps", func() bool {
		page = must(r.Flows(r.ctx, query))
		return len(page.Gaps) == 0
	})
	return page
}

// untilHeard repeats a call that did nothing, because no replica answered its roll call in time.
func (r *rig) untilHeard(call func() error) (err error) {
	r.Helper()
	testserver.Eventually(r, "a replica answers", func() bool {
		err = call()
		return !errors.Is(err, admin.ErrNoHost)
	})
	return err
}

func (r *rig) cancelFlow(ref admin.FlowRef) error {
	return r.untilHeard(func() error { return r.CancelFlow(r.ctx, ref, "on-call") })
}

func (r *rig) resumeFlow(ref admin.FlowRef, input string) error {
	return r.untilHeard(func() error { return r.ResumeFlow(r.ctx, ref, []byte(input), "on-call") })
}

func (r *rig) runSchedule(id string) (traceID string, err error) {
	err = r.untilHeard(func() (err error) {
		traceID, err = r.RunSchedule(r.ctx, id, "on-call")
		return err
	})
	return traceID, err
}

func (r *rig) readKeys(endpoint string, letters []admin.Letter) error {
	return r.untilHeard(func() error { return r.ReadKeys(r.ctx, endpoint, letters) })
}

func (r *rig) wantError(err, kind error, text string) {
	r.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		r.Fatalf("got %v, want %q with %q", err, kind, text)
	}
}

func refTo(f admin.WaitingFlow) admin.FlowRef { return admin.FlowRef{Stage: f.Stage, ID: f.ID} }

func TestTheFlowsOfSeveralServicesMakeOneList(t *testing.T) {
	r := withFlows(t)
	bill, mail := r.service("Bill"), r.service("Mail")
	bill.send("keyed", "a awaits inv1")
	bill.send("keyed", "a ends")
	bill.send("keyed", "b retries")
	bill.send("plain", "c retries")
	bill.send("plain", "d ends", mats.After(3*time.Hour))
	mail.send("plain", "e awaits a")
	mail.send("keyed", "f dies")
	mail.send("keyed", "g ends", mats.After(2*time.Hour))
	whole := r.awaitFlows(admin.FlowQuery{}, "a awaits inv1: awaiting", "a ends: queued", "b retries: retrying", "c retries: retrying",
		"d ends: sleeping", "e awaits a: awaiting", "f dies: dead", "g ends: sleeping")

	var actions []string
	for i, f := range whole.Flows {
		actions = append(actions, fmt.Sprint(f.TraceID[:3], " ", f.Stage, " ", f.CanCancel, f.CanResume, !f.Due.IsZero()))
		if f.Since.IsZero() || f.Timer != (i >= 5) || i > 0 && i < 5 && f.Since.Before(whole.Flows[i-1].Since) || i > 5 && f.Due.Before(whole.Flows[i-1].Due) {
			t.Errorf("entry %d is out of order: %+v", i, f)
		}
	}
	slices.Sort(actions)
	r.equal(actions, []string{
		"a a Bill.keyed:Paid true true false", "a e Bill.keyed false false false", "b r Bill.keyed true false true", "c r Bill.plain false false true",
		"d e Bill.plain false false true", "e a Mail.plain:Paid false true false", "f d Mail.keyed true false false", "g e Mail.keyed false false true",
	})

	var page admin.FlowPage
	testserver.Eventually(t, "both services answer", func() bool {
		bill.lists.Store(0)
		page = must(r.Flows(r.ctx, admin.FlowQuery{Limit: 3}))
		return len(page.Gaps) == 0
	})
	r.equal(bill.lists.Load(), int64(1))
	paged := page.Flows
	for page.Next != "" {
		page = r.wholePage(admin.FlowQuery{Limit: 3, After: page.Next})
		paged = append(paged, page.Flows...)
	}
	r.equal(paged, whole.Flows)

	r.awaitFlows(admin.FlowQuery{Key: "a"}, "a awaits inv1: awaiting", "a ends: queued", "e awaits a: awaiting")
	r.equal(r.awaitFlows(admin.FlowQuery{Key: "inv1"}, "a awaits inv1: awaiting").Flows[0].Queued, 1)
	r.awaitFlows(admin.FlowQuery{Endpoint: "Bill.plain"}, "c retries: retrying", "d ends: sleeping")
	r.awaitFlows(admin.FlowQuery{TraceID: "g ends"}, "g ends: sleeping")
	var err error
	testserver.Eventually(t, "the queues are listed in time", func() bool {
		page, err = r.Flows(r.ctx, admin.FlowQuery{Endpoint: "Bill.keyd"})
		return len(page.Gaps) == 0
	})
	r.wantError(err, admin.ErrNotFound, `did you mean "Bill.keyed"`)
	_, err = r.Flows(r.ctx, admin.FlowQuery{After: "p1_x"})
	r.wantError(err, admin.ErrInvalid, "no place")
}

func TestServicesThatCannotAnswerAreNamed(t *testing.T) {
	r := withFlows(t)
	bill, mail, gone := r.service("Bill"), r.service("Mail"), r.service("Gone")
	bill.send("keyed", "a awaits inv1")
	r.awaitFlows(admin.FlowQuery{}, "a awaits inv1: awaiting")
	gone.stop()
	mail.away.Store(true)

	// The first release answers an action that it does not know with an error.
	commands := mailbox.New(r.raw.Conn, flow.ListenerQueueStem("old"), flow.ControlTopic)
	var listening sync.WaitGroup
	t.Cleanup(listening.Wait)
	listening.Go(func() {
		commands.Run(r.ctx, func(m driver.Message) {
			body := m.Body
			var c control.Command
			if json.Unmarshal(body, &c) == nil && c.Node == "" {
				answer := must(json.Marshal(control.Answer{Command: c.ID, App: "old", Replica: "old-1", Error: "unknown"}))
				r.raw.Publish(r.ctx, driver.Message{To: driver.Queue{Name: c.ReplyTo, Kind: driver.Private}, Body: answer}, func(error) {})
			}
		})
	})
	must(commands.Address(r.ctx))

	want := []string{"Mail: Its database could not be read", "old: It runs the first release", "Gone: No replica answers for Gone.keyed, Gone.nightly, Gone.plain."}
	var page admin.FlowPage
	testserver.Eventually(t, fmt.Sprintf("the gaps are %q", want), func() bool {
		page = must(r.Flows(r.ctx, admin.FlowQuery{}))
		t.Logf("the gaps are %q", page.Gaps)
		return slices.EqualFunc(page.Gaps, want, func(gap admin.Gap, want string) bool { return strings.HasPrefix(gap.Service+": "+gap.Text, want) })
	})
	r.equal(len(page.Flows), 1)
	testserver.Eventually(t, "the schedules have two gaps", func() bool { return len(must(r.Schedules(r.ctx)).Gaps) == 2 })
	r.wantError(r.CancelFlow(r.ctx, admin.FlowRef{Stage: "Gone.keyed", Key: "a"}, "on-call"), admin.ErrNoHost, "Gone.keyed")
}

func TestASlowListHoldsUpNoOtherCommand(t *testing.T) {
	r := withFlows(t)
	bill := r.service("Bill")
	bill.hung.Lock()
	var listing sync.WaitGroup
	defer listing.Wait()
	defer bill.hung.Unlock()
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	listing.Go(func() {
		for err := error(nil); err == nil && bill.lists.Load() == 0; {
			_, err = r.Flows(ctx, admin.FlowQuery{})
		}
	})
	testserver.Eventually(t, "the query has begun", func() bool { return bill.lists.Load() > 0 })
	r.equal(must(r.Pause(r.ctx, "Bill.plain", admin.Audience{Expect: 2})).OK(), true)
}

func TestACancelFromAListSparesALaterFlow(t *testing.T) {
	r := withFlows(t)
	bill := r.service("Bill")
	bill.send("keyed", "a awaits inv1 first")
	first := r.awaitFlows(admin.FlowQuery{}, "a awaits inv1 first: awaiting").Flows[0]
	bill.send("keyed", "a awaits inv1 second") // Its wait will have the same id.
	queued := r.awaitFlows(admin.FlowQuery{TraceID: "a awaits inv1 second"}, "a awaits inv1 second: queued").Flows[0]
	r.wantError(r.cancelFlow(refTo(queued)), admin.ErrInvalid, "no live flow")

	r.check(r.cancelFlow(refTo(first)))
	r.equal(bill.logged(`msg="command obeyed" app=Bill action=cancel-flow target=Bill.keyed by=on-call`), 1)
	r.awaitFlows(admin.FlowQuery{}, "a awaits inv1 second: awaiting")
	r.wantError(r.cancelFlow(refTo(first)), admin.ErrNotFound, "moved on")
	r.wantError(r.resumeFlow(refTo(first), `{}`), admin.ErrNotFound, "moved on")

	byKey := admin.FlowRef{Stage: "Bill.keyed", Key: "a"}
	r.check(r.cancelFlow(byKey))
	r.wantError(r.cancelFlow(byKey), admin.ErrNotFound, "no flow is live")
	r.wantError(r.cancelFlow(admin.FlowRef{Stage: "Bill.plain", Key: "a"}), admin.ErrInvalid, "no keyed endpoint")
}

func TestAResumeIsCheckedBeforeAnythingChanges(t *testing.T) {
	r := withFlows(t)
	bill, long := r.service("Bill"), "a awaits "+strings.Repeat("k", flow.MaxKey+1)
	bill.send("keyed", long)
	entry := r.awaitFlows(admin.FlowQuery{}, long+": awaiting").Flows[0]
	for input, want := range map[string]string{`{"Amount": "secret"}`: "Amount", `{"Amuont": 1}`: "Amuont", `null`: "null", `{`: "not JSON"} {
		r.wantError(r.resumeFlow(refTo(entry), input), admin.ErrInvalid, want)
	}
	r.equal(bill.logged("secret")+bill.logged("Amuont"), 0)
	r.check(r.resumeFlow(refTo(entry), `{"Amount": 7}`))
	bill.send("keyed", "a ends")
	bill.wantNotes("paid 7", "a ends")

	bill.send("plain", "b awaits inv2")
	r.awaitFlows(admin.FlowQuery{}, "b awaits inv2: awaiting")
	byKey := admin.FlowRef{Stage: "Bill.plain:Paid", Key: "inv2"}
	r.wantError(r.resumeFlow(admin.FlowRef{Stage: "Bill.plain:Payd", Key: "inv2"}, `{}`), admin.ErrInvalid, `did you mean "Bill.plain:Paid"`)
	r.check(r.resumeFlow(byKey, `{"Amount": 8}`))
	r.wantError(r.resumeFlow(byKey, `{"Amount": 9}`), admin.ErrNotFound, "no flow is waiting")
	bill.wantNotes("paid 7", "a ends", "paid 8")
}

func TestAHeldResumeIsListedAndTakesNoAction(t *testing.T) {
	r := withFlows(t)
	bill := r.service("Bill")
	r.check(codegen.Resume(r.ctx, bill.nodes[0], "Bill.plain", "Paid", "inv1", payment{7}, []mats.SendOption{mats.Hold(time.Hour)}))
	var flows []admin.WaitingFlow
	testserver.Eventually(t, "the resume is listed", func() bool {
		flows = must(r.Flows(r.ctx, admin.FlowQuery{})).Flows
		return len(flows) > 0
	})
	if held := flows[0]; len(flows) != 1 || held.Activity != admin.Held || held.AwaitKey != "inv1" || held.Due.IsZero() || held.CanCancel || held.CanResume {
		t.Errorf("the list is %+v", flows)
	}
	r.wantError(r.resumeFlow(refTo(flows[0]), `{}`), admin.ErrInvalid, "does not await")
	bill.send("plain", "a awaits inv1")
	bill.wantNotes("paid 7")
}

func TestAnAwaitOfTheFirstReleaseIsListedAndResumed(t *testing.T) {
	r := withFlows(t)
	bill := r.service("Bill")
	id, since := uuid.Must(uuid.NewV7()), time.Now().Add(-time.Hour).UnixMilli()
	parked := &flow.Envelope{Version: flow.Version, ID: id, Flow: flow.Identity{ID: id, TraceID: "old"}, To: "Bill.plain:Paid", SentAt: since}
	parked.State = []byte(`""`)
	db := must(postgres.Open(bill.url))
	defer db.Close()
	store := driver.StoreOf(db)
	r.check(store.Migrate(r.ctx))
	r.check(store.Park(r.ctx, db.DB(), driver.Wait{
		ID: flow.AwaitID(r.Prefix(), parked.To, "inv1"), WaitInfo: driver.WaitInfo{Stage: r.Prefix() + parked.To}, Body: must(flow.Encode(parked)),
	}))
	entry := r.awaitFlows(admin.FlowQuery{}, "old: awaiting").Flows[0]
	r.equal(entry.Since.UnixMilli(), since)
	r.check(r.resumeFlow(refTo(entry), `{"Amount": 7}`))
	bill.wantNotes("paid 7")
}

func TestAScheduleIsListedOnceAndRunOnce(t *testing.T) {
	r := withFlows(t)
	bill := r.service("Bill")
	var list admin.ScheduleList
	testserver.Eventually(t, "both replicas answer", func() bool {
		list = must(r.Schedules(r.ctx))
		return len(list.Schedules) == 1 && list.Schedules[0].Replicas == 2
	})
	next := list.Schedules[0].Next
	r.equal(list.Schedules[0], admin.Schedule{ID: "Bill.nightly", App: "Bill", Expression: "0 3 29 2 *", Zone: "Europe/Oslo", Next: next, Replicas: 2})
	r.equal(next.UTC().Format("01-02 15:04"), "02-29 02:00")

	first := "tick " + must(r.runSchedule("Bill.nightly"))
	bill.wantNotes(first)
	bill.wantNotes(first, "tick "+must(r.runSchedule("Bill.nightly")))
	r.equal(bill.logged("action=run-schedule target=Bill.nightly by=on-call"), 2)
	_, err := r.runSchedule("Bill.plain")
	r.wantError(err, admin.ErrInvalid, "no schedule")
}
