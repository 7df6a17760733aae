package mats_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
)

var errCrashed = fmt.Errorf("crashed: %w", driver.ErrUnavailable)

// A mortal stands between a node and its drivers, as the process that they run
// in. Once it has died, nothing more gets through.
type mortal struct {
	// dieAt picks the step that is not survived, counting from 1.
	dieAt int64
	// fatal names a kind of step that is not survived either.
	fatal string
	steps atomic.Int64
	once  sync.Once
	died  chan struct{}
	cause string
}

func newMortal(dieAt int64) *mortal { return &mortal{dieAt: dieAt, died: make(chan struct{})} }

func (m *mortal) die(cause string) {
	m.once.Do(func() {
		m.cause = cause
		close(m.died)
	})
}

func (m *mortal) survives(step string) bool {
	if m.steps.Add(1) == m.dieAt || step == m.fatal {
		m.die(step)
	}
	return m.alive()
}

func (m *mortal) alive() bool {
	select {
	case <-m.died:
		return false
	default:
		return true
	}
}

func (m *mortal) wrap(config *mats.Config) {
	config.Broker = mortalBroker{config.Broker, m}
	if config.Store != nil {
		config.Store = driver.NewDatabase(mortalStore{driver.StoreOf(config.Store), m})
	}
}

type mortalBroker struct {
	driver.Broker
	*mortal
}

func (b mortalBroker) Connect(ctx context.Context, client driver.Client) (driver.Conn, error) {
	conn, err := b.Broker.Connect(ctx, client)
	return mortalConn{conn, b.mortal}, err
}

type mortalConn struct {
	driver.Conn
	*mortal
}

func (c mortalConn) Publish(ctx context.Context, m driver.Message, done func(error)) {
	if !c.survives("before publish") {
		done(errCrashed)
		return
	}
	c.Conn.Publish(ctx, m, func(err error) {
		if !c.survives("before confirm") {
			err = errCrashed
		}
		done(err)
	})
}

func (c mortalConn) Consume(ctx context.Context, source driver.Source, out chan<- driver.Delivery) (driver.Consumer, error) {
	in := make(chan driver.Delivery, source.Prefetch)
	go func() {
		for {
			select {
			case <-c.died:
				return
			case delivery := <-in:
				ack := delivery.Ack
				delivery.Ack = func() {
					if c.survives("before ack") {
						ack()
					}
				}
				if c.survives("on delivery") {
					out <- delivery
				}
			}
		}
	}()
	return c.Conn.Consume(ctx, source, in)
}

type mortalStore struct {
	driver.Store
	*mortal
}

func (s mortalStore) Begin(notBefore time.Time) driver.Tx {
	return mortalTx{s.Store.Begin(notBefore), s.mortal}
}

// Claim does not make the test wait for rows to become overdue.
func (s mortalStore) Claim(ctx context.Context, fabric string, selected driver.Selection, now time.Time, _ func(int) time.Duration) ([]driver.OutboxRow, error) {
	if !s.alive() {
		return nil, errCrashed
	}
	return s.Store.Claim(ctx, fabric, selected, time.UnixMilli(now.UnixMilli()+60_000), func(int) time.Duration { return 20 * time.Millisecond })
}

func (s mortalStore) Delete(ctx context.Context, ids []uuid.UUID) error {
	if !s.survives("before delete") {
		return errCrashed
	}
	return s.Store.Delete(ctx, ids)
}

func (s mortalStore) AddRuns(ctx context.Context, key driver.InboxKey, delta int, now time.Time) (int, error) {
	if !s.alive() {
		return 0, errCrashed
	}
	return s.Store.AddRuns(ctx, key, delta, now)
}

type mortalTx struct {
	driver.Tx
	*mortal
}

func (t mortalTx) Commit(ctx context.Context, changes driver.Changes, more bool) error {
	if !t.survives("before commit") {
		t.Rollback()
		return errCrashed
	}
	err := t.Tx.Commit(ctx, changes, more)
	if !t.survives("after commit") {
		return errCrashed
	}
	return err
}

// hostCoinFlow hosts a flow whose first stage decides anew on every run, so that
// two outcomes of one message would show as both heads and tails.
func hostCoinFlow(node *mats.Node, process *mortal, flip func() string) {
	side := hostNoter(node, "T.side", throughBroker)
	for _, face := range []string{"heads", "tails"} {
		hostFunc(node, "T."+face, func(ctx context.Context, s *mats.Stage, _ string) (string, error) {
			return face, note(ctx, s.Tx(), "callee "+face)
		})
	}
	hostSteps(node, "T.coin",
		step("", func(ctx context.Context, f *textFlow, _ string) (mats.Outcome, error) {
			f.State = flip()
			err := errors.Join(note(ctx, f.Tx(), "start "+f.State), side.Send(ctx, "side "+f.State))
			process.survives("in the stage")
			if err != nil {
				return mats.Outcome{}, err
			}
			return codegen.CallOutcome(f.Stage, "Back", "T."+f.State, "")
		}),
		step("Back", func(ctx context.Context, f *textFlow, face string) (mats.Outcome, error) {
			outcome, _ := codegen.EndOutcome(f.Stage)
			return outcome, note(ctx, f.Tx(), "end "+f.State+" "+face)
		}))
}

func TestCrashAtEveryStepOfTheLoop(t *testing.T) {
	t.Parallel()
	const steps = 30 // more than a flow takes
	var mu sync.Mutex
	causes := map[string]bool{}
	t.Cleanup(func() {
		if len(causes) != 8 && !t.Failed() {
			t.Errorf("crashed at %v, which is not all 8 kinds of step", causes)
		}
	})
	for dieAt := range int64(steps + 1) {
		t.Run(fmt.Sprint(dieAt+1), func(t *testing.T) {
			f := localFabric(t)
			random := rand.New(rand.NewPCG(1, uint64(dieAt)))
			var flips atomic.Int64
			flips.Store(random.Int64N(2))
			flip := func() string { return []string{"heads", "tails"}[flips.Add(1)%2] }
			sender := f.node(withoutStore)
			f.start(sender)
			f.check(codegen.NewTerminator[string](sender, "T.coin").Send(f.ctx, ""))

			// The second life crashes too, while it recovers from the first.
			lives := []*mortal{newMortal(dieAt + 1), newMortal(1 + random.Int64N(steps)), newMortal(0)}
			if dieAt == steps { // The delete has no fixed place among the steps, so counting may miss it.
				lives[0].dieAt, lives[0].fatal = 0, "before delete"
			}
			for _, process := range lives {
				node := f.node(process.wrap)
				hostCoinFlow(node, process, flip)
				f.start(node)
				f.eventually("the node dies or the flow ends", func() bool {
					return !process.alive() || f.count("notes") >= 4 && f.count("mats_outbox") == 0
				})
				f.check(node.Stop(f.ctx))
				process.die("")
				if process.cause != "" {
					mu.Lock()
					causes[process.cause] = true
					mu.Unlock()
				}
			}
			face := strings.TrimPrefix(f.notes()[0], "callee ")
			f.wantNotes("start "+face, "side "+face, "callee "+face, "end "+face+" "+face)
		})
	}
}

func TestKillerIsConvictedWithoutADatabase(t *testing.T) {
	f := localFabric(t)
	sender := f.node(withoutStore)
	f.start(sender)
	texts := []string{"killer", "a", "b", "c", "d", "e"}
	for _, text := range texts {
		f.check(codegen.NewTerminator[string](sender, "T.risky").Send(f.ctx, text))
	}
	var handled sync.Map
	for convicted := false; !convicted; {
		process := newMortal(0)
		node := f.node(withoutStore, process.wrap)
		hostTerminator(node, "T.risky", func(_ context.Context, _ *mats.Stage, text string) error {
			if text == "killer" {
				process.die("killer")
			} else if process.alive() {
				handled.Store(text, true)
			}
			return nil
		}, mats.AtLeastOnce(), mats.Concurrency(1))
		f.start(node)
		f.eventually("the node dies or gives up", func() bool {
			convicted = strings.Contains(f.logs.String(), "dead-lettered")
			return convicted || !process.alive()
		})
		f.check(node.Stop(f.ctx))
		process.die("")
	}
	if dead := f.wantDead("T.risky", "crash", "24", "24 times, the process died"); !strings.Contains(string(dead.Body), "killer") {
		t.Errorf("the dead letter is %s", dead.Body)
	}
	if slices.ContainsFunc(texts[1:], func(text string) bool { _, ok := handled.Load(text); return !ok }) {
		t.Error("a neighbour of the killer was never handled")
	}
}
