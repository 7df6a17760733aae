package mats_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
)

func TestPauseHandsTheQueueToOtherReplicas(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node()
		running, release := make(chan struct{}, 100), make(chan struct{})
		work := hostTerminator(node, "T.work", func(ctx context.Context, s *mats.Stage, text string) error {
			running <- struct{}{}
			<-release
			return note(ctx, s.Tx(), "paused "+text)
		}, mats.Concurrency(1))
		if err := node.Pause(f.ctx, "T.work"); !errors.Is(err, mats.ErrNotRunning) {
			f.Errorf("Pause before Start returned %v", err)
		}
		f.start(node)
		for i := range 3 {
			f.check(work.Send(f.ctx, strconv.Itoa(i)))
		}
		receive(f, running)
		f.eventually("two are fetched", func() bool { return node.Describe().Stages[0].Waiting == 2 })

		f.check(node.Pause(f.ctx, "T.work"))
		f.check(node.Pause(f.ctx, "T.work"))
		close(release)
		f.check(work.Send(f.ctx, "3"))
		other := f.node()
		hostNoter(other, "T.work")
		f.start(other)
		f.wantNotes("paused 0", "1", "2", "3")
		f.check(other.Stop(f.ctx))
		if stage := node.Describe().Stages[0]; !stage.Paused || node.Health() != nil {
			f.Errorf("the stage is %+v, and the health %v", stage, node.Health())
		}

		f.check(work.Send(f.ctx, "4"))
		f.check(node.Resume(f.ctx, "T.work"))
		f.wantNotes("paused 0", "1", "2", "3", "paused 4")
		f.wantError(node.Pause(f.ctx, "T.other"), `hosts no endpoint or stage "T.other"`)
	})
}

func TestSetConcurrencyHiresAndRetiresWorkers(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node()
		var busy, done, most atomic.Int32
		release := make(chan struct{})
		work := hostTerminator(node, "T.work", func(_ context.Context, _ *mats.Stage, text string) error {
			if now := busy.Add(1); text == "late" && now > 1 {
				most.Store(now)
			}
			<-release
			busy.Add(-1)
			done.Add(1)
			return nil
		}, mats.Concurrency(1))
		f.start(node)
		for range 40 {
			f.check(work.Send(f.ctx, "early"))
		}
		f.check(node.SetConcurrency(f.ctx, "T.work", 40)) // more than the first prefetch
		f.eventually("all run at once", func() bool { return busy.Load() == 40 })

		f.check(node.SetConcurrency(f.ctx, "T.work", 1))
		close(release)
		f.eventually("they have finished", func() bool { return done.Load() == 40 })
		for range 40 {
			f.check(work.Send(f.ctx, "late"))
		}
		f.eventually("the rest have finished", func() bool { return done.Load() == 80 })
		if most.Load() != 0 {
			f.Errorf("%d ran at once", most.Load())
		}
		f.wantError(node.SetConcurrency(f.ctx, "T.work", 0), "from 1 to 4096")
	})
}

func TestNodesAnswerCommands(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	hostFunc(node, "T.shout", shout)
	outer := hostSteps(node, "T.outer", step("", calling("Back", "T.shout")), step("Back", replyWithInput))
	done := completions(node)
	f.start(node)
	conn, answers := f.conn(), make(chan driver.Delivery, 10)
	must(conn.Consume(f.ctx, driver.Source{Queue: driver.Queue{Name: "tool", Kind: driver.Private}, Prefetch: 100}, answers))
	tell := func(command control.Command) {
		command.ReplyTo = "tool"
		f.publish(driver.Message{To: driver.Queue{Name: flow.ControlTopic, Kind: driver.Topic}, Body: must(json.Marshal(command))})
	}
	ask := func(command control.Command) (answer control.Answer) {
		tell(command)
		f.check(json.Unmarshal(receive(f, answers).Body, &answer))
		return answer
	}

	ask(control.Command{Action: control.Summarize})
	must(outer.Call(f.ctx, "x"))
	f.wantCompletions(done, "call T.outer succeeded >stage T.outer", "T.outer succeeded >stage T.shout",
		"T.shout succeeded >stage T.outer:Back", "T.outer:Back succeeded >caller test")
	var hops []string
	for _, edge := range ask(control.Command{Action: control.Summarize}).Summary.Edges {
		hops = append(hops, edge.From+">"+edge.To+"="+strconv.FormatInt(edge.Succeeded, 10))
	}
	if slices.Sort(hops); strings.Join(hops, " ") != "T.outer:Back>test=1 T.outer>T.shout=1 T.shout>T.outer:Back=1 test>T.outer=1" {
		t.Errorf("the edges are %q", hops)
	}

	tell(control.Command{Action: control.Pause, Target: "T.shout", Node: "another"})
	tell(control.Command{Action: control.Pause, Target: "T.elsewhere"})
	for target, want := range map[string]string{"T.outer": "T.outer T.outer:Back", "T.outer:Start": "T.outer", "T.outer:Back": "T.outer:Back"} {
		answer := ask(control.Command{Action: control.SetConcurrency, Target: target, Concurrency: 3, By: "on call"})
		if strings.Join(answer.Stages, " ") != want || answer.Error != "" {
			t.Errorf("%s gave %+v", target, answer)
		}
	}
	if answer := ask(control.Command{Action: "dance"}); !strings.Contains(answer.Error, "unknown") {
		t.Errorf("an unknown action gave %+v", answer)
	}

	var d mats.Description
	f.check(json.Unmarshal(ask(control.Command{Action: control.Describe, Node: node.Describe().Replica}).Description, &d))
	first, last := d.Stages[0], d.Stages[2]
	if first.Paused || first.Reply != "string" || !strings.HasPrefix(first.Source, "mats/fabric_test.go:") || last.Concurrency != 3 || last.State != "string" {
		t.Errorf("the description is %+v", d)
	}
	if !strings.Contains(f.logs.String(), `by="on call"`) {
		t.Error("the commands were not logged")
	}
}
