package mats_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/engine"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/mysql"
	"github.com/matsgen/matsgen/runtime/postgres"
)

var raceSeed = flag.Uint64("cancel-seed", 1, "the seed of TestCancelRacesWithEverything")

// onEachIsolation is onEachStore, and also runs the test with each stricter default level.
func onEachIsolation(t *testing.T, test func(*fabric)) {
	t.Parallel()
	t.Run("default", func(t *testing.T) { onEachStore(t, test) })
	for name, open := range map[string]func(*testing.T) closableStore{
		"postgres repeatable read": func(t *testing.T) closableStore { return postgresAt(t, "repeatable read") },
		"postgres serializable":    func(t *testing.T) closableStore { return postgresAt(t, "serializable") },
		"mysql serializable": func(t *testing.T) closableStore {
			dsn, separator := testserver.MySQL(t), "?"
			if strings.Contains(dsn, "?") {
				separator = "&"
			}
			store := must(mysql.Open(dsn + separator + "tx_isolation=%27SERIALIZABLE%27"))
			if store.DB().PingContext(t.Context()) != nil { // MySQL has another name for it than MariaDB.
				_ = store.Close()
				store = must(mysql.Open(dsn + separator + "transaction_isolation=%27SERIALIZABLE%27"))
			}
			return store
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newFabric(t, memory.New(), open(t)))
		})
	}
}

func postgresAt(t *testing.T, level string) closableStore {
	return must(postgres.Open(testserver.Postgres(t) + "&default_transaction_isolation=" + url.PathEscape(level)))
}

// A repeatingBroker publishes every third message twice.
type repeatingBroker struct{ driver.Broker }

type repeatingConn struct {
	driver.Conn
	published *atomic.Int64
}

func (b repeatingBroker) Connect(ctx context.Context, client driver.Client) (driver.Conn, error) {
	conn, err := b.Broker.Connect(ctx, client)
	return repeatingConn{conn, new(atomic.Int64)}, err
}

func (c repeatingConn) Publish(ctx context.Context, m driver.Message, done func(error)) {
	if c.published.Add(1)%3 == 0 {
		c.Conn.Publish(ctx, m, func(error) {})
	}
	c.Conn.Publish(ctx, m, done)
}

// A script is a request to T.race, and then its state. It names a key, the request's place among
// those of the key, how many steps are done, and the steps. A "!" after a step has a cancel race with it.
type script struct {
	key         string
	place, done int
	steps       []string
}

var (
	raceSteps = []string{"call", "gather", "gather-nothing", "timeout", "resume", "hold", "sleep", "next", "direct", "retry", "reissue"}
	// After "delete" an operator deletes the flow's dead letter, and after "stay" cancels the flow and leaves the letter.
	raceEndings = []string{"reply", "reply", "fail", "goto", "delete", "stay"}
)

func parseScript(text string) script {
	words := strings.Fields(text)
	return script{words[0], must(strconv.Atoi(words[1])), must(strconv.Atoi(words[2])), words[3:]}
}

func (s script) String() string { return s.at() + " " + strings.Join(s.steps, " ") }
func (s script) flow() string   { return fmt.Sprint(s.key, " ", s.place) }
func (s script) at() string     { return fmt.Sprint(s.flow(), " ", s.done) }

// A cancelRace runs scripts on two replicas, and plays the outside world and the operator.
type cancelRace struct {
	*fabric
	nodes []*mats.Node
	// outside are the goroutines that resume and cancel.
	outside sync.WaitGroup
	// happened has what is to happen only once, however often a stage runs.
	happened sync.Map
	// afterCancel has the notes that were committed when each cancel had returned, by its name.
	afterCancel sync.Map
}

// notes returns those that are committed. At SERIALIZABLE, the query may need several tries.
func (r *cancelRace) notes() (notes []string) {
	for r.store.DB().SelectContext(r.ctx, &notes, "SELECT note FROM notes") != nil && r.ctx.Err() == nil {
		notes = nil
	}
	slices.Sort(notes)
	return notes
}

func (r *cancelRace) first(what string) bool {
	_, again := r.happened.LoadOrStore(what, true)
	return !again
}

// meanwhile runs an action once, on either replica, at about the time of what the caller does next.
func (r *cancelRace) meanwhile(name string, action func(*mats.Node) error) {
	if !r.first(name) {
		return
	}
	r.outside.Go(func() {
		time.Sleep(rand.N(rand.N(20*time.Millisecond) + 1))
		err := action(r.nodes[rand.N(len(r.nodes))])
		if err != nil && !errors.Is(err, mats.ErrNotLive) && !errors.Is(err, mats.ErrNotWaiting) && !errors.Is(err, mats.ErrNotRunning) {
			r.Errorf("%s: %v", name, err)
		}
	})
}

func (r *cancelRace) cancel(key, name string) {
	r.meanwhile(name, func(node *mats.Node) error {
		n := (*engine.Node)(node)
		err := n.Cancel(r.ctx, must(engine.NewSend[struct{}, mats.SendOption](n, engine.ByCancel, "T.race", struct{}{}, nil)), key, name)
		if err == nil {
			r.afterCancel.Store(name, r.notes())
		}
		return err
	})
}

func (r *cancelRace) resume(s script, stage string, options ...mats.SendOption) {
	r.meanwhile("resume "+s.at(), func(node *mats.Node) error {
		return codegen.Resume(r.ctx, node, "T.race", stage, s.at(), "", options)
	})
}

// advance is every stage of T.race. It notes how many stages other flows of its key have committed.
func (r *cancelRace) advance(ctx context.Context, f *textFlow, s script) (mats.Outcome, error) {
	next, cancel := strings.CutSuffix(s.steps[s.done], "!")
	ofKey := withPrefix(r.notes(), "stage "+s.key+" ")
	others := len(ofKey) - len(withPrefix(ofKey, "stage "+s.flow()+" "))
	if err := note(ctx, f.Tx(), fmt.Sprint("stage ", s.at(), " after ", others)); err != nil {
		return mats.Outcome{}, err
	}
	if cancel {
		r.cancel(s.key, "cancel "+s.at())
	}
	f.State = script{s.key, s.place, s.done + 1, s.steps}.String()
	switch {
	case next == "call":
		return codegen.CallOutcome(f.Stage, "Call", "T.reserve", s.at()+" call", firstWord)
	case next == "gather":
		return codegen.GatherOutcome(f.Stage, "Gather", "T.reserve", []string{s.at() + " one", s.at() + " two", "other " + s.at()}, firstWord)
	case next == "gather-nothing":
		return codegen.GatherOutcome(f.Stage, "Gather", "T.reserve", nil, firstWord)
	case next == "timeout":
		return codegen.CallOutcome(f.Stage, "Timeout", "T.book", s.at()+" hasty")
	case next == "resume":
		f.AfterCommit(func(context.Context) error { r.resume(s, "Resume"); return nil })
		return codegen.AwaitOutcome(f.Stage, "Resume", s.at())
	case next == "hold":
		r.resume(s, "Hold", mats.Hold(200*time.Millisecond))
		return codegen.AwaitOutcome(f.Stage, "Hold", s.at())
	case next == "sleep":
		return codegen.NextOutcome(f.Stage, "Next", "", mats.After(5*time.Millisecond))
	case next == "direct":
		return codegen.NextOutcome(f.Stage, "Next", "", mats.Direct())
	case next == "retry" && r.first("retry "+s.at()):
		return mats.Outcome{}, errors.New("not yet")
	case next == "reissue" && r.first("reissue "+s.at()), next == "delete", next == "stay":
		return mats.Outcome{}, mats.Refuse(fmt.Errorf("<%s>", next))
	case next == "reply":
		return codegen.ReplyOutcome(f.Stage, "replied")
	case next == "fail":
		return mats.Outcome{}, &mats.Failure{Code: "failed"}
	case next == "goto":
		return codegen.GotoOutcome(f.Stage, "T.echo", "replied", firstWord)
	}
	return codegen.NextOutcome(f.Stage, "Next", "")
}

func (r *cancelRace) host(node *mats.Node, batch int) mats.Endpoint[string, string] {
	hostBooker(node, nil)
	hostKeyed(node, "T.echo", firstWord, nil, step("", replyWithInput))
	hostKeyed(node, "T.reserve", firstWord, nil, step("", func(ctx context.Context, f *textFlow, what string) (mats.Outcome, error) {
		if err := note(ctx, f.Tx(), "booked "+what); err != nil {
			return mats.Outcome{}, err
		}
		return codegen.ReplyOutcome(f.Stage, what+"#")
	}))
	answered := func(ctx context.Context, f *textFlow, answer string) (mats.Outcome, error) {
		return noteAndReply(ctx, f, "answer "+f.State+" "+answer)
	}
	hostSteps(node, "T.answer", step("", answered).Catch(func(_ noStages, ctx context.Context, f *textFlow, failure *mats.Failure) (mats.Outcome, error) {
		return answered(ctx, f, failure.Code+" "+failure.Message)
	}))

	goOn := func(ctx context.Context, f *textFlow, _ string) (mats.Outcome, error) {
		return r.advance(ctx, f, parseScript(f.State))
	}
	resumed := func(_ noStages, ctx context.Context, f *textFlow, _ string) (mats.Outcome, error) {
		return goOn(ctx, f, "")
	}
	timedOut := func(_ noStages, ctx context.Context, f *textFlow, failure *mats.Failure) (mats.Outcome, error) {
		if failure.Code != mats.CodeTimeout {
			r.Errorf("a stage caught %v", failure)
		}
		return goOn(ctx, f, "")
	}
	retry := mats.Retry(mats.RetryPolicy{Attempts: 20, Delay: 5 * time.Millisecond, MaxDelay: 5 * time.Millisecond})
	return hostKeyed(node, "T.race", firstWord, []mats.HostOption{retry, mats.Batch(batch)},
		step("", func(ctx context.Context, f *textFlow, request string) (mats.Outcome, error) {
			return r.advance(ctx, f, parseScript(request))
		}),
		step("Next", goOn),
		step("Call", goOn).Catch(timedOut).Undo("T.cancel"),
		step("Timeout", goOn).Catch(timedOut).Timeout(10*time.Millisecond).Undo("T.cancel"),
		codegen.GatherResultsStep("Gather", func(_ noStages, ctx context.Context, f *textFlow, _ []mats.Result[string]) (mats.Outcome, error) {
			return goOn(ctx, f, "")
		}).Undo("T.cancel"),
		codegen.AwaitStep("Resume", resumed).Catch(timedOut).Timeout(time.Hour),
		codegen.AwaitStep("Hold", resumed).Catch(timedOut).Timeout(200*time.Millisecond))
}

// operate deals with the dead letters of T.race, as their errors say, until it is stopped.
func (r *cancelRace) operate() (stop func()) {
	conn, letters := r.conn(), make(chan driver.Delivery, 100)
	must(conn.Consume(r.ctx, driver.Source{Queue: driver.Queue{Name: "T.race~dead"}, Prefetch: 100}, letters))
	ctx, cancel := context.WithCancel(r.ctx)
	var operator sync.WaitGroup
	operator.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case letter := <-letters:
				letter.Ack()
				r.dispose(conn, letter.Message)
			}
		}
	})
	return func() { cancel(); operator.Wait() }
}

func (r *cancelRace) dispose(conn driver.Conn, letter driver.Message) {
	e := must(flow.Decode(letter.Body))
	m := driver.Message{To: driver.Queue{Name: e.To}, Body: letter.Body, Headers: flow.WithAttempts(nil, 0)}
	switch cause := letter.Headers[flow.HeaderError]; {
	case strings.Contains(cause, "<stay>"):
		r.cancel(letter.Headers[flow.HeaderKey], "cancel "+e.ID.String())
		return
	case strings.Contains(cause, "<delete>"):
		abandon, _ := flow.Abandon(e, letter.Headers, time.Now().UnixMilli())
		m.Body = must(flow.Encode(abandon.Envelope))
	case !strings.Contains(cause, "<reissue>"):
		r.Errorf("a dead letter has the headers %q", letter.Headers)
	}
	conn.Publish(r.ctx, m, func(error) {})
}

func withPrefix(notes []string, prefix string) []string {
	return slices.DeleteFunc(slices.Clone(notes), func(note string) bool { return !strings.HasPrefix(note, prefix) })
}

// verify checks one flow, given how many stages the earlier flows of its key have committed.
// It returns the number of its own.
func (r *cancelRace) verify(s script, notes []string, earlier int) int {
	stages, answers := withPrefix(notes, "stage "+s.flow()+" "), withPrefix(notes, "answer "+s.flow()+" ")
	for i, stage := range stages {
		if want := fmt.Sprint("stage ", s.flow(), " ", i, " after ", earlier); stage != want {
			r.Errorf("%v ran twice, out of turn, or beside another flow: got %q, want %q", s, stage, want)
		}
	}
	if len(answers) != 1 {
		r.Errorf("%v got the answers %q", s, answers)
		return len(stages)
	}
	if _, name, cancelled := strings.Cut(answers[0], "cancelled by "); cancelled {
		then, _ := r.afterCancel.Load(name)
		if then, _ := then.([]string); len(withPrefix(then, "stage "+s.flow()+" ")) != len(stages) {
			r.Errorf("%v committed a stage after %s: %q", s, name, stages)
		}
	}
	replied := strings.HasSuffix(answers[0], "replied")
	if replied && len(stages) != len(s.steps) {
		r.Errorf("%v replied after %q", s, stages)
	}
	for _, booked := range slices.Concat(withPrefix(notes, "booked "+s.flow()+" "), withPrefix(notes, "booked other "+s.flow()+" ")) {
		times, undos := len(withPrefix(notes, booked)), len(withPrefix(notes, "cancelled"+strings.TrimPrefix(booked, "booked")+"#"))
		mayBeLate := strings.HasSuffix(booked, "hasty")
		if times != 1 || undos > 1 || !replied && undos == 0 || replied && undos == 1 && !mayBeLate {
			r.Errorf("%v got %q, and %q happened %d times and was undone %d times", s, answers[0], booked, times, undos)
		}
	}
	return len(stages)
}

// isUndone reports whether the flows that did not reply have no success left.
func isUndone(notes []string) bool {
	return !slices.ContainsFunc(withPrefix(notes, "booked "), func(booked string) bool {
		what := strings.TrimPrefix(booked, "booked ")
		words := strings.Fields(strings.TrimPrefix(what, "other "))
		return !slices.Contains(notes, "answer "+words[0]+" "+words[1]+" replied") && !slices.Contains(notes, "cancelled "+what+"#")
	})
}

// The seed picks the scripts. The timing is the machine's.
func TestCancelRacesWithEverything(t *testing.T) {
	const keys, flowsOfAKey = 5, 6
	onEachIsolation(t, func(f *fabric) {
		r, random := &cancelRace{fabric: f}, rand.New(rand.NewPCG(*raceSeed, 0))
		var clients []mats.Endpoint[string, string]
		for _, batch := range []int{1, 4} {
			node := f.node(func(config *mats.Config) { config.Broker = repeatingBroker{config.Broker} })
			r.nodes, clients = append(r.nodes, node), append(clients, r.host(node, batch))
		}
		f.start(r.nodes...)
		stopOperator := r.operate()
		defer stopOperator()

		var scripts []script
		for i := range keys * flowsOfAKey {
			s := script{key: fmt.Sprint("k", i%keys), place: i / keys}
			for range random.IntN(3) {
				s.steps = append(s.steps, raceSteps[random.IntN(len(raceSteps))])
			}
			if i%3 > 0 { // Each kind of step meets a cancel, in one flow or another.
				s.steps = append(s.steps, raceSteps[i%len(raceSteps)]+"!")
			}
			s.steps = append(s.steps, raceEndings[random.IntN(len(raceEndings))]+[]string{"", "", "!"}[random.IntN(3)])
			scripts = append(scripts, s)
			f.check(clients[random.IntN(2)].Request(f.ctx, s.String(), codegen.NewReplyTo[string]("T.answer", s.flow())))
		}

		f.eventually("every caller has an answer", func() bool { return len(withPrefix(r.notes(), "answer ")) >= len(scripts) })
		f.eventually("nothing is left to do", func() bool {
			var rows int
			err := f.store.DB().GetContext(f.ctx, &rows, `SELECT (SELECT count(*) FROM mats_waits) + (SELECT count(*) FROM mats_wait_parts) +
				(SELECT count(*) FROM mats_keys) + (SELECT count(*) FROM mats_outbox)`)
			return err == nil && rows == 0 && isUndone(r.notes())
		})
		for _, node := range r.nodes {
			f.check(node.Stop(f.ctx))
		}
		stopOperator()
		r.outside.Wait()
		notes, committed := r.notes(), map[string]int{}
		for _, s := range scripts {
			committed[s.key] += r.verify(s, notes, committed[s.key])
		}
	})
}
