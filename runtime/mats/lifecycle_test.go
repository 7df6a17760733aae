package mats_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

func TestNewNamesEveryMistake(t *testing.T) {
	f := localFabric(t)
	_, err := mats.New(mats.Config{App: "two words", Prefix: "amq.x", Store: (*sqlite.Store)(nil)})
	f.wantError(err, `Config.App "two words"`, `"amq."`, "Config.Broker is required", "Config.Store is a nil *sqlite.Store")
}

func TestStartReportsEveryHostingMistake(t *testing.T) {
	f := localFabric(t)
	node := f.node(withoutStore)
	hostFunc(node, "T.twice", shout, mats.AtLeastOnce())
	hostFunc(node, "T.twice", shout, mats.AtLeastOnce())
	hostFunc(node, "T.storeless", shout)
	hostFunc(node, "T.nil", nil)
	hostFunc(node, "undotted", shout, mats.AtLeastOnce())
	hostFunc(node, "T.options", shout, mats.AtLeastOnce(), mats.Concurrency(0), mats.TimeLimit(-1), mats.Retry(mats.RetryPolicy{Attempts: -2}))
	f.wantError(node.Start(f.ctx), "T.twice: it is already hosted", "T.storeless: exactly-once needs a database",
		"T.nil: its implementation is nil", "form Service.name", "Concurrency(0)", "TimeLimit(-1ns)", "Attempts >= 1")
}

func TestNodeRunsOnce(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	endpoint := hostFunc(node, "T.shout", shout)
	f.wantError(endpoint.Send(f.ctx, "x"), "call Start or Run first")
	if err := node.Health(); !errors.Is(err, mats.ErrNotRunning) {
		t.Errorf("health before Start is %v", err)
	}

	ctx, cancel := context.WithCancel(f.ctx)
	ended := make(chan error, 1)
	go func() { ended <- node.Run(ctx) }()
	f.eventually("the node is healthy", func() bool { return node.Health() == nil })
	must(endpoint.Call(f.ctx, "x"))
	f.wantError(node.Start(f.ctx), "only once")
	hostFunc(node, "T.late", shout)
	f.wantError(node.Health(), "T.late: the node has already started")

	cancel()
	f.check(receive(f, ended))
	if err := endpoint.Send(f.ctx, "x"); !errors.Is(err, mats.ErrNotRunning) {
		t.Errorf("a send after Stop returned %v", err)
	}
}

func TestStopLetsRunningStagesFinish(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node()
		running, release := make(chan struct{}), make(chan struct{})
		slow := hostTerminator(node, "T.slow", func(ctx context.Context, s *mats.Stage, text string) error {
			close(running)
			<-release
			return errors.Join(note(ctx, s.Tx(), text), codegen.NewTerminator[string](node, "T.next").Send(ctx, text))
		})
		f.start(node)
		unanswered := make(chan error, 1)
		go func() {
			_, err := codegen.NewEndpoint[string, string](node, "T.nobody").Call(f.ctx, "")
			unanswered <- err
		}()
		f.check(slow.Send(f.ctx, "finished"))
		receive(f, running)

		stopped := make(chan error, 1)
		go func() { stopped <- node.Stop(f.ctx) }()
		f.eventually("Stop has begun", func() bool { return errors.Is(node.Health(), mats.ErrNotRunning) })
		close(release)
		f.check(receive(f, stopped))
		f.wantNotes("finished")
		f.start(f.node()) // sweeps the message, should the broker have been very slow
		f.take("T.next", 1)
		if err := receive(f, unanswered); !errors.Is(err, mats.ErrNotRunning) {
			f.Errorf("the waiting Call returned %v", err)
		}
	})
}

func TestStopPastItsDeadlineRollsBackAndCostsNoAttempt(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		once := mats.Retry(mats.RetryPolicy{Attempts: 1})
		node := f.node()
		running, never := make(chan struct{}), make(chan struct{})
		defer close(never)
		stuck := hostTerminator(node, "T.stuck", func(ctx context.Context, s *mats.Stage, _ string) error {
			err := note(ctx, s.Tx(), "abandoned")
			close(running)
			<-never
			return err
		}, once)
		f.start(node)
		f.check(stuck.Send(f.ctx, "second life"))
		receive(f, running)
		ctx, cancel := context.WithTimeout(f.ctx, 50*time.Millisecond)
		defer cancel()
		if err := node.Stop(ctx); !errors.Is(err, context.DeadlineExceeded) {
			f.Errorf("Stop returned %v", err)
		}

		next := f.node()
		hostNoter(next, "T.stuck", once)
		f.start(next)
		f.wantNotes("second life")
	})
}

func TestCallGivesUpWithItsContext(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	f.start(node)
	ctx, cancel := context.WithTimeout(f.ctx, 50*time.Millisecond)
	defer cancel()
	if _, err := codegen.NewEndpoint[string, string](node, "T.nobody").Call(ctx, ""); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

// slowBroker confirms nothing until its gate is closed, and is healthy all along.
type slowBroker struct {
	driver.Broker
	driver.Conn
	gate   chan struct{}
	probed chan struct{}
}

func (b *slowBroker) Connect(ctx context.Context, client driver.Client) (_ driver.Conn, err error) {
	b.Conn, err = b.Broker.Connect(ctx, client)
	return b, err
}

func (b *slowBroker) Publish(ctx context.Context, m driver.Message, done func(error)) {
	go func() {
		<-b.gate
		b.Conn.Publish(ctx, m, done)
	}()
}

func (b *slowBroker) Health() error {
	b.probed <- struct{}{}
	return nil
}

func TestStopOutwaitsASlowButHealthyBroker(t *testing.T) {
	f := localFabric(t)
	broker := &slowBroker{Broker: f.broker, gate: make(chan struct{}), probed: make(chan struct{}, 100)}
	node := f.node(func(c *mats.Config) { c.Broker = broker })
	f.start(node)
	f.check(node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error {
		return codegen.NewTerminator[string](node, "T.next").Send(ctx, "last words")
	}))
	stopped := make(chan error, 1)
	go func() { stopped <- node.Stop(f.ctx) }()
	receive(f, broker.probed)
	close(broker.gate)
	f.check(receive(f, stopped))
	f.take("T.next", 1)
}
