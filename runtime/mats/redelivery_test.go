package mats_test

import (
	"context"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// fetchAndReturn raises the delivery count of a queue's first n messages, as a node
// does that stops with them in hand.
func (f *fabric) fetchAndReturn(queue string, n int) {
	conn, deliveries := f.conn(), make(chan driver.Delivery, n)
	must(conn.Consume(f.ctx, driver.Source{Queue: driver.Queue{Name: queue}, Prefetch: n}, deliveries))
	f.eventually("all are fetched", func() bool { return len(deliveries) == n })
	f.check(conn.Close(f.ctx))
}

func TestOrderlyStopsLeaveAStageItsConcurrencyAndTheNodeItsOtherStages(t *testing.T) {
	t.Parallel()
	for name, withStore := range map[string]bool{"with a database": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			f := serverFabric(t)
			const backlog, concurrency = 140, 8
			sender := f.node(withoutStore)
			f.start(sender)
			f.sendAll(codegen.NewTerminator[string](sender, "T.slow"), numbered(backlog)...)
			for range 3 {
				f.fetchAndReturn("T.slow", backlog)
			}

			var running atomic.Int32
			finish := make(chan struct{})
			deploy := func() *mats.Node {
				node, options := f.node(), []mats.HostOption{noRetry}
				if !withStore {
					node, options = f.node(withoutStore), append(options, mats.AtLeastOnce())
				}
				hostFunc(node, "T.shout", shout, options...)
				hostTerminator(node, "T.slow", func(_ context.Context, _ *mats.Stage, _ string) error {
					running.Add(1)
					<-finish
					return nil
				}, options...)
				f.start(node)
				return node
			}
			defer close(finish)
			wantFullSpeed := func(node *mats.Node) {
				f.eventually("every worker runs a message", func() bool { return running.Load() == concurrency })
				f.wantReply(codegen.NewEndpoint[string, string](node, "T.shout"), "probe", "PROBE")
			}
			finishRunning := func() {
				for range running.Swap(0) {
					finish <- struct{}{}
				}
			}
			for range 3 {
				node := deploy()
				for range 2 {
					wantFullSpeed(node)
					f.check(node.Pause(f.ctx, "T.slow"))
					finishRunning()
					f.check(node.Resume(f.ctx, "T.slow"))
				}
				wantFullSpeed(node)
				stopped := make(chan error)
				go func() { stopped <- node.Stop(f.ctx) }()
				f.wantHealth(node, "not running")
				finishRunning()
				f.check(receive(f, stopped))
			}
			wantFullSpeed(deploy())
			if logs := f.logs.String(); strings.Contains(logs, "stage failed") {
				t.Error("a healthy message was charged")
			}
		})
	}
}

// asLargeTexts holds "send" or "host", the broker's URL, the database's and the prefix.
const asLargeTexts = "MATS_TEST_AS_LARGE_TEXTS"

func TestMemoryThatSufficedStillDoesAfterDeploys(t *testing.T) {
	const messages, size = 200, 8 << 20
	if role := strings.Fields(os.Getenv(asLargeTexts)); len(role) > 0 {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		node := must(mats.New(mats.Config{App: "child", Broker: rabbit.New(role[1]), Store: must(postgres.Open(role[2])), Prefix: role[3]}))
		if role[0] == "host" {
			hostTerminator(node, "T.large", func(ctx context.Context, s *mats.Stage, text string) error {
				return note(ctx, s.Tx(), strings.Clone(strings.TrimSpace(text[:3])))
			})
			t.Fatal(node.Run(ctx))
		}
		f := &fabric{T: t, ctx: ctx}
		f.start(node)
		for _, number := range numbered(messages) {
			f.check(codegen.NewTerminator[string](node, "T.large").Send(ctx, number+strings.Repeat(" ", size)))
		}
		f.check(node.Stop(ctx))
		return
	}
	t.Parallel()
	amqpURL, databaseURL, binary := testserver.Rabbit(t).URL(), testserver.Postgres(t), testserver.BinaryWithoutRace(t)
	f := newFabric(t, rabbit.New(amqpURL), must(postgres.Open(databaseURL)))
	ctx, kill := context.WithCancel(f.ctx)
	run := func(role string) error {
		child := testserver.Capped(ctx, testserver.MemoryCap, binary, "-test.run=^"+t.Name()+"$")
		child.Env = append(child.Env, asLargeTexts+"="+strings.Join([]string{role, amqpURL, databaseURL, f.prefix}, " "))
		child.Stdout, child.Stderr = &f.logs, &f.logs
		return child.Run()
	}
	f.check(run("send"))
	for range 2 {
		f.fetchAndReturn("T.large", messages)
	}
	ended := make(chan error, 1)
	go func() { ended <- run("host") }()
	f.eventually("all are handled, or the process dies", func() bool { return len(ended) > 0 || f.count("notes") == messages })
	if len(ended) > 0 {
		t.Errorf("the process ended after %d messages", f.count("notes"))
	}
	kill()
	t.Logf("the process ended with: %v", <-ended)
}

// A watchedBroker remembers the latest delivery from one queue, until done closes.
type watchedBroker struct {
	driver.Broker
	queue  string
	done   <-chan struct{}
	latest atomic.Pointer[driver.Delivery]
}

type watchedConn struct {
	driver.Conn
	broker *watchedBroker
}

func (b *watchedBroker) Connect(ctx context.Context, client driver.Client) (driver.Conn, error) {
	conn, err := b.Broker.Connect(ctx, client)
	return watchedConn{conn, b}, err
}

func (c watchedConn) Consume(ctx context.Context, source driver.Source, out chan<- driver.Delivery) (driver.Consumer, error) {
	if source.Queue.Name != c.broker.queue {
		return c.Conn.Consume(ctx, source, out)
	}
	in := make(chan driver.Delivery)
	go func() {
		for {
			select {
			case d := <-in:
				c.broker.latest.Store(&d)
				out <- d
			case <-c.broker.done:
				return
			}
		}
	}()
	return c.Conn.Consume(ctx, source, in)
}

func TestRunsThatOutlastTheBrokersTimeoutEndAndHoldUpNoOtherStage(t *testing.T) {
	t.Parallel()
	server := testserver.OwnRabbit(t, testserver.RabbitConfig("consumer_timeout = 1000"))
	must(server.Ctl(t.Context(), "eval", "application:set_env(rabbit, channel_tick_interval, 100).")) // how often it is checked
	fabric := func(t *testing.T) *fabric {
		t.Parallel()
		return newFabric(t, rabbit.New(server.URL()), must(postgres.Open(testserver.Postgres(t))))
	}
	twoAttempts := mats.Retry(mats.RetryPolicy{Attempts: 2})

	for name, c := range map[string]struct {
		result  error
		hangs   bool
		options []mats.HostOption
	}{
		"past its time limit":   {nil, true, []mats.HostOption{twoAttempts, mats.TimeLimit(5 * time.Second)}},
		"failing":               {os.ErrInvalid, false, []mats.HostOption{twoAttempts}},
		"succeeding, no record": {nil, false, []mats.HostOption{twoAttempts, mats.AtLeastOnce()}},
	} {
		t.Run(name, func(t *testing.T) {
			f := fabric(t)
			broker := &watchedBroker{Broker: f.broker, queue: "T.slow", done: f.ctx.Done()}
			f.broker = broker
			node, caller := f.node(), f.node(withoutStore)
			hostFunc(node, "T.shout", shout)
			var runs, ended, answers atomic.Int64
			slow := hostTerminator(node, "T.slow", func(run context.Context, _ *mats.Stage, _ string) error {
				runs.Add(1)
				defer ended.Add(1)
				f.eventually("the broker has taken the message back", broker.latest.Load().Lost)
				if c.hangs {
					<-run.Done()
				}
				ctx, cancel := context.WithTimeout(f.ctx, 30*time.Second)
				defer cancel()
				if _, err := codegen.NewEndpoint[string, string](caller, "T.shout").Call(ctx, "probe"); err == nil {
					answers.Add(1)
				}
				return c.result
			}, c.options...)
			f.start(node, caller)
			f.check(slow.Send(f.ctx, ""))
			f.wantDead("T.slow", "crash", "2", "the broker stopped waiting")
			f.eventually("the runs have ended", func() bool { return ended.Load() == runs.Load() })
			if runs.Load() > 4 || answers.Load() != runs.Load() {
				t.Errorf("it ran %d times, and another stage answered during %d of them", runs.Load(), answers.Load())
			}
		})
	}
}
