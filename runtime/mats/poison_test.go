package mats_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

func numbered(n int) []string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = fmt.Sprint(i)
	}
	return texts
}

func (f *fabric) sendAll(to mats.Terminator[string], texts ...string) {
	f.Helper()
	var sends errgroup.Group
	sends.SetLimit(200)
	for _, text := range texts {
		sends.Go(func() error { return to.Send(f.ctx, text) })
	}
	f.check(sends.Wait())
}

func TestPoisonIsDeadLetteredWhileNeighboursFinish(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		never := make(chan struct{})
		defer close(never)
		poisons := []struct {
			reason, text string
			act          func(context.Context, mats.Tx) error
		}{
			{"error", "bad luck", func(context.Context, mats.Tx) error { return errors.New("bad luck") }},
			{"panic", "poison_test.go", func(context.Context, mats.Tx) error { panic("oh") }},
			{"panic", "Goexit", func(context.Context, mats.Tx) error { runtime.Goexit(); return nil }},
			{"time-limit", "time limit of 3s", func(context.Context, mats.Tx) error { <-never; return nil }},
			{"error", "ignored an error", func(ctx context.Context, tx mats.Tx) error {
				_, _ = tx.ExecContext(ctx, `INSERT INTO notes VALUES (NULL)`)
				_ = note(ctx, tx, "second half")
				return nil
			}},
		}
		node := f.node()
		var want []string
		for i, poison := range poisons {
			limit := patience
			if poison.reason == "time-limit" {
				limit = 3 * time.Second
			}
			hostTerminator(node, fmt.Sprint("T.poison", i), func(ctx context.Context, s *mats.Stage, text string) error {
				if text != "poison" {
					return note(ctx, s.Tx(), text)
				}
				return errors.Join(note(ctx, s.Tx(), text), poison.act(ctx, s.Tx()))
			}, mats.Concurrency(1), mats.TimeLimit(limit), mats.Retry(mats.RetryPolicy{Attempts: 2, Delay: 10 * time.Millisecond}))
			want = append(want, "before", "after")
		}
		f.start(node)
		for i, poison := range poisons {
			id := fmt.Sprint("T.poison", i)
			for _, text := range []string{"before", "poison", "after"} {
				f.check(codegen.NewTerminator[string](node, id).Send(f.ctx, text))
			}
			f.wantDead(id, poison.reason, "2", poison.text)
		}
		f.wantNotes(want...)
	})
}

func TestUnreadableMessagesAreDeadLetteredWhole(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node()
		noter := hostNoter(node, "T.note")
		f.start(node)
		f.check(codegen.NewTerminator[string](node, "T.elsewhere").Send(f.ctx, "stray"))
		stray := f.take("T.elsewhere", 1)[0].Body
		causes := map[string]string{
			"":                              "not a matsgen envelope",
			"\x00\xff<xml/>":                "not a matsgen envelope",
			`{"order":7}`:                   "lacks a version",
			`{"v":3,"id":7,"to":["x"]}`:     "has version 3",
			"\x28\xb5\x2f\xfd, but no more": "cannot decompress",
			string(stray):                   `addressed to "T.elsewhere"`,
		}
		var messages []driver.Message
		for body := range causes {
			messages = append(messages, driver.Message{To: driver.Queue{Name: "T.note"}, Body: []byte(body), Headers: map[string]string{"theirs": "kept"}})
		}
		f.publish(messages...)
		f.check(noter.Send(f.ctx, "good"))
		for _, dead := range f.take("T.note~dead", len(causes)) {
			want, known := causes[string(dead.Body)]
			if h := dead.Headers; !known || h["mats-reason"] != "undecodable" || !strings.Contains(h["mats-error"], want) || h["theirs"] != "kept" {
				f.Errorf("the dead letter %q has headers %q", dead.Body, h)
			}
		}
		f.wantNotes("good")
	})
}

func TestAThousandFailingMessagesDoNotStarveHealthyOnes(t *testing.T) {
	f := serverFabric(t)
	node := f.node()
	var failures atomic.Int64
	mixed := hostTerminator(node, "T.mixed", func(ctx context.Context, s *mats.Stage, text string) error {
		if text == "healthy" {
			return note(ctx, s.Tx(), text)
		}
		failures.Add(1)
		return errors.New("failing")
	}, mats.Retry(mats.RetryPolicy{Delay: time.Hour}))
	f.start(node)
	f.sendAll(mixed, numbered(1000)...) // many times the prefetch of 128
	f.check(mixed.Send(f.ctx, "healthy"))
	// Each failing message is due again only in an hour, so none may hold a
	// worker or a prefetch slot meanwhile.
	f.wantNotes("healthy")
	f.eventually("each has had one attempt", func() bool { return failures.Load() == 1000 })
}

// asVictim holds the broker's URL, the database's and the prefix, for a process
// that hosts a stage which can kill it.
const asVictim = "MATS_TEST_AS_VICTIM"

func runVictim(amqpURL, databaseURL, prefix string) error {
	node := must(mats.New(mats.Config{App: "victim", Broker: rabbit.New(amqpURL), Store: must(postgres.Open(databaseURL)), Prefix: prefix}))
	risky := hostTerminator(node, "T.risky", func(ctx context.Context, s *mats.Stage, text string) error {
		if text == "killer" {
			os.Exit(3)
		}
		return note(ctx, s.Tx(), text)
	}, mats.Retry(mats.RetryPolicy{Attempts: 2}))
	hostTerminator(node, "T.forward", func(ctx context.Context, _ *mats.Stage, text string) error { return risky.Send(ctx, text) })
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return node.Run(ctx)
}

func TestStageThatKillsTheProcessIsDeadLetteredAlone(t *testing.T) {
	// One death is unrecorded, one raises suspicion, and two are its attempts.
	testKiller(t, "T.risky", 100, 4)
}

func TestMessageThatKillsTheProcessWhenHandedOverIsDeadLettered(t *testing.T) {
	// One more comes first, before the broker has ever had the message.
	testKiller(t, "T.forward", 0, 5)
}

func testKiller(t *testing.T, sendTo string, neighbours, deaths int) {
	t.Parallel()
	amqpURL, databaseURL := testserver.Rabbit(t).URL(), testserver.Postgres(t)
	f := newFabric(t, rabbit.New(amqpURL), must(postgres.Open(databaseURL)))
	sender := f.node(withoutStore)
	f.start(sender)
	risky := codegen.NewTerminator[string](sender, sendTo)
	f.check(risky.Send(f.ctx, "killer"))
	f.sendAll(risky, numbered(neighbours)...)

	ctx, finish := context.WithCancel(f.ctx)
	crashes := make(chan int, 1)
	go func() {
		for n := 0; ; n++ {
			victim := exec.CommandContext(ctx, os.Args[0])
			victim.Env = append(os.Environ(), asVictim+"="+amqpURL+" "+databaseURL+" "+f.prefix)
			victim.Stderr = &f.logs
			if victim.Run(); victim.ProcessState == nil || victim.ProcessState.ExitCode() != 3 { //nolint:errcheck // the exit code tells
				crashes <- n
				return
			}
		}
	}()
	defer func() {
		finish()
		if n := <-crashes; n != deaths {
			t.Errorf("the process died %d times, want %d", n, deaths)
		}
	}()
	if dead := f.wantDead("T.risky", "crash", "2", "the process died"); !bytes.Contains(dead.Body, []byte("killer")) {
		t.Errorf("the dead letter is %s", dead.Body)
	}
	f.wantNotes(numbered(neighbours)...)
}
