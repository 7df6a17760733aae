package mats_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// A turnstile is a stage that counts its runs, and holds those of the message "hold".
type turnstile struct {
	held, passed atomic.Int32
	gate         chan struct{}
	open         func()
}

// hostTurnstile must follow the making of the node, so that it opens before that stops.
func (f *fabric) hostTurnstile(node *mats.Node, options ...mats.HostOption) (*turnstile, mats.Terminator[string]) {
	t := &turnstile{gate: make(chan struct{})}
	t.open = sync.OnceFunc(func() { close(t.gate) })
	f.Cleanup(t.open)
	return t, hostTerminator(node, "T.work", func(_ context.Context, _ *mats.Stage, text string) error {
		if text == "hold" {
			t.held.Add(1)
			<-t.gate
		}
		t.passed.Add(1)
		return nil
	}, options...)
}

func (f *fabric) sendCopies(to mats.Terminator[string], n int, text string, options ...mats.SendOption) {
	f.Helper()
	for range n {
		f.check(to.Send(f.ctx, text, options...))
	}
}

func (f *fabric) awaitCount(what string, count *atomic.Int32, want int32) {
	f.Helper()
	f.eventually(fmt.Sprintf("%d %s", want, what), func() bool { return count.Load() >= want })
	if got := count.Load(); got != want {
		f.Fatalf("%d %s, want %d", got, what, want)
	}
}

func noise(bytes int) string {
	data := make([]byte, bytes)
	_, _ = rand.Read(data)
	return base64.StdEncoding.EncodeToString(data)
}

func TestSlowStageLeavesItsQueueToOtherReplicas(t *testing.T) {
	t.Parallel()
	for name, fastOnes := range map[string]int{"from its start": 0, "after being fast": 100} {
		t.Run(name, func(t *testing.T) {
			onEachFabric(t, func(f *fabric) {
				node, other := f.node(), f.node()
				slow, work := f.hostTurnstile(node, mats.Concurrency(2))
				quick, _ := f.hostTurnstile(other)
				quick.open()
				f.start(node)
				f.sendCopies(work, fastOnes, "pass")
				f.awaitCount("have passed", &slow.passed, int32(fastOnes))
				f.sendCopies(work, 20, "hold")
				f.awaitCount("are held", &slow.held, 2)
				f.sendCopies(work, 20, "pass", mats.NonPersistent())
				f.start(other)
				f.awaitCount("have run on the other replica", &quick.passed, 38)
			})
		})
	}
}

func TestSlowStageKeepsWithinTheBrokersTimeout(t *testing.T) {
	t.Parallel()
	server := testserver.OwnRabbit(t, testserver.RabbitConfig("consumer_timeout = 6000"))
	f := newFabric(t, rabbit.New(server.URL()), stores["sqlite"](t))
	must(server.Ctl(f.ctx, "eval", "application:set_env(rabbit, channel_tick_interval, 200)."))
	f.backlog("T.slow", numbered(28)...)
	node := f.node()
	var runs atomic.Int32
	hostTerminator(node, "T.slow", func(context.Context, *mats.Stage, string) error {
		time.Sleep(600 * time.Millisecond)
		runs.Add(1)
		return nil
	}, mats.Concurrency(2))
	f.start(node)
	f.awaitCount("have run", &runs, 28)
	if strings.Contains(f.logs.String(), "PRECONDITION_FAILED") {
		t.Error("the broker took messages back")
	}
}

func TestLargeMessagesAfterSmallOnesStayInTheQueue(t *testing.T) {
	f := serverFabric(t)
	node := f.node()
	stage, work := f.hostTurnstile(node, mats.Concurrency(1))
	f.start(node)
	f.sendCopies(work, 50, "pass")
	f.sendCopies(work, 1, "hold")
	f.awaitCount("are held", &stage.held, 1)
	large := noise(3 << 20)
	for range 10 {
		f.sendCopies(work, 1, large)
		if waiting := node.Describe().Stages[0].Waiting; waiting > 5 {
			t.Fatalf("%d messages of 3 MiB are waiting", waiting)
		}
	}
	stage.open()
	f.awaitCount("have passed", &stage.passed, 61)
}

const (
	asCappedNode = "MATS_TEST_CAPPED_NODE"
	largeBacklog = 64
	memoryCap    = 256 << 20
)

func TestBacklogOfLargeMessagesFitsUnderAMemoryCap(t *testing.T) {
	if url, prefix, isChild := strings.Cut(os.Getenv(asCappedNode), " "); isChild {
		runCappedNode(t, url, prefix)
		return
	}
	f := serverFabric(t)
	sender := f.node(withoutStore)
	f.start(sender)
	f.sendCopies(codegen.NewTerminator[string](sender, "T.large"), largeBacklog, "", mats.Attach("data", noise(3<<20)))
	child := exec.CommandContext(f.ctx, os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	child.Env = append(os.Environ(), asCappedNode+"="+testserver.Rabbit(t).URL()+" "+f.prefix)
	output, err := child.CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Error(err)
	}
}

// runCappedNode enforces the cap itself, since the race detector cannot run under a
// limit of the kernel's.
func runCappedNode(t *testing.T, url, prefix string) {
	node := must(mats.New(mats.Config{App: "capped", Broker: rabbit.New(url), Prefix: prefix}))
	var runs atomic.Int32
	hostTerminator(node, "T.large", func(context.Context, *mats.Stage, string) error {
		time.Sleep(300 * time.Millisecond)
		runs.Add(1)
		return nil
	}, mats.AtLeastOnce())
	testserver.Require(t, node.Start(t.Context()))
	var memory runtime.MemStats
	testserver.Eventually(t, "the backlog is done", func() bool {
		if runtime.ReadMemStats(&memory); memory.Sys > memoryCap {
			t.Fatalf("the node has taken %d MiB", memory.Sys>>20)
		}
		return runs.Load() >= largeBacklog
	})
	t.Logf("the node took %d MiB", memory.Sys>>20)
	testserver.Require(t, node.Stop(t.Context()))
}

func TestStagesOutnumberTheChannelLimit(t *testing.T) {
	t.Parallel()
	const stages = 12
	f := newFabric(t, rabbit.New(testserver.Rabbit(t).URL()+"?channel_max=16"), stores["sqlite"](t))
	node := f.node()
	var all []mats.Terminator[string]
	for i := range stages {
		var options []mats.HostOption
		if i%3 == 0 {
			options = append(options, mats.SingleActive())
		}
		all = append(all, hostNoter(node, "T.stage"+strconv.Itoa(i), options...))
	}
	f.start(node)
	for i, stage := range all {
		f.check(stage.Send(f.ctx, strconv.Itoa(i)))
	}
	f.wantNotes(numbered(stages)...)
	f.check(node.Health())
}

func TestQueuedNonPersistentMessagesOutlastSteering(t *testing.T) {
	t.Parallel()
	const waiting = 60
	for name, steer := range map[string]func(*fabric, *mats.Node, *turnstile){
		"pause": func(f *fabric, node *mats.Node, _ *turnstile) {
			for range 3 {
				f.check(node.Pause(f.ctx, "T.work"))
				f.check(node.Resume(f.ctx, "T.work"))
			}
		},
		"resize": func(f *fabric, node *mats.Node, _ *turnstile) {
			for _, size := range []int{100, 1, 40, 2} {
				f.check(node.SetConcurrency(f.ctx, "T.work", size))
			}
		},
		"stop": func(f *fabric, node *mats.Node, stage *turnstile) {
			stopped := make(chan error)
			go func() { stopped <- node.Stop(f.ctx) }()
			f.eventually("it is stopping", func() bool { return node.Health() != nil })
			stage.open()
			f.check(receive(f, stopped))
			next := f.node()
			hostTerminator(next, "T.work", func(context.Context, *mats.Stage, string) error {
				stage.passed.Add(1)
				return nil
			})
			f.start(next)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachFabric(t, func(f *fabric) {
				node := f.node()
				stage, work := f.hostTurnstile(node)
				f.start(node)
				f.sendCopies(work, 50, "pass", mats.NonPersistent())
				f.awaitCount("have passed", &stage.passed, 50)
				f.sendCopies(work, waiting, "hold", mats.NonPersistent())
				f.eventually("some are waiting", func() bool { return node.Describe().Stages[0].Waiting > 0 && stage.held.Load() == 8 })
				steer(f, node, stage)
				stage.open()
				f.awaitCount("have passed", &stage.passed, 50+waiting)
			})
		})
	}
}

func TestSingleActiveQueueKeepsItsOrderThroughPausesAndRestarts(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		const messages, between = 120, 10
		sender := f.node(withoutStore)
		f.start(sender)
		for _, text := range numbered(messages) {
			f.check(codegen.NewTerminator[string](sender, "T.solo").Send(f.ctx, text))
		}
		var handled []string
		var count atomic.Int32
		start := func() *mats.Node {
			node := f.node()
			hostTerminator(node, "T.solo", func(_ context.Context, _ *mats.Stage, text string) error {
				time.Sleep(5 * time.Millisecond)
				handled = append(handled, text)
				count.Add(1)
				return nil
			}, mats.SingleActive(), mats.Concurrency(1))
			f.start(node)
			return node
		}
		node := start()
		for round := range messages/between - 1 {
			f.eventually("more have run", func() bool { return int(count.Load()) > round*between })
			if round%3 == 0 {
				f.check(node.Pause(f.ctx, "T.solo"))
				f.check(node.Resume(f.ctx, "T.solo"))
				continue
			}
			f.check(node.Stop(f.ctx))
			node = start()
		}
		f.awaitCount("have run", &count, messages)
		if got, want := strings.Join(handled, " "), strings.Join(numbered(messages), " "); got != want {
			f.Errorf("the order was %s", got)
		}
	})
}
