package mats_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
)

// command sends a command as a tool does, and waits for one node to obey it.
func (f *fabric) command(action control.Action, target, node string) {
	f.Helper()
	command := control.Command{ID: rand.Text(), ReplyTo: rand.Text(), Action: action, Target: target, Node: node, By: "on call"}
	answers := make(chan driver.Delivery, 10)
	must(f.conn().Consume(f.ctx, driver.Source{Queue: driver.Queue{Name: command.ReplyTo, Kind: driver.Private}, Prefetch: 10}, answers))
	f.publish(driver.Message{To: driver.Queue{Name: flow.ControlTopic, Kind: driver.Topic}, Body: must(json.Marshal(command))})
	var answer control.Answer
	f.check(json.Unmarshal(receive(f, answers).Body, &answer))
	if answer.Error != "" {
		f.Fatal(answer.Error)
	}
}

func pausedStages(node *mats.Node) string {
	var paused []string
	for _, stage := range node.Describe().Stages {
		if stage.Paused {
			paused = append(paused, stage.ID)
		}
	}
	return strings.Join(paused, " ")
}

func (f *fabric) wantPaused(node *mats.Node, want string) {
	f.Helper()
	if got := pausedStages(node); got != want {
		f.Fatalf("the paused stages are %q, want %q", got, want)
	}
}

func TestPauseOfAllReplicasOutlastsADeploy(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		old := f.node()
		hostNoter(old, "T.work")
		f.start(old)
		f.command(control.Pause, "T.work", "")
		f.check(old.Stop(f.ctx))
		f.backlog("T.work", "waited")

		// Its queue and its binding are new, so the paused replica has to make them.
		next := f.node()
		codegen.Subscribe(next, "T.news", "T.work2", func(ctx context.Context, s *mats.Stage, text string) error { return note(ctx, s.Tx(), text) }, nil)
		namesake := f.node()
		hostNoter(namesake, "T.work2")
		f.start(namesake)
		f.command(control.Pause, "T.work2", "test")
		f.check(namesake.Stop(f.ctx))

		hostNoter(next, "T.work")
		free := hostNoter(next, "T.free")
		f.start(next)
		f.wantPaused(next, "T.work2 T.work")
		f.check(codegen.NewTopic[string](next, "T.news").Publish(f.ctx, "event"))
		f.check(free.Send(f.ctx, "free"))
		f.wantNotes("free")
		f.check(next.Health())
		if logs := f.logs.String(); strings.Count(logs, `paused on all replicas" app=test stage=T.work by="on call"`) != 2 {
			f.Errorf("the two replicas did not both log the pause")
		}

		f.command(control.Resume, "T.work", "")
		f.command(control.Resume, "T.work2", "")
		f.wantNotes("free", "waited", "event")
	})
}

func TestOnlyPausesOfAllReplicasLast(t *testing.T) {
	f := localFabric(t)
	var node *mats.Node
	deploy := func(stages ...string) {
		if node != nil {
			f.check(node.Stop(f.ctx))
		}
		node = f.node()
		steps := []textStep{step("", replyWithInput)}
		for _, name := range stages {
			steps = append(steps, step(name, replyWithInput))
		}
		hostSteps(node, "T.flow", steps...)
		f.start(node)
	}
	deploy("A")
	f.check(node.Pause(f.ctx, "T.flow:A"))
	f.command(control.Pause, "T.flow:Start", node.Describe().Replica)
	f.wantPaused(node, "T.flow T.flow:A")
	deploy("A")
	f.wantPaused(node, "")

	f.command(control.Pause, "T.flow", "")
	f.command(control.Resume, "T.flow:Start", "")
	f.check(node.Resume(f.ctx, "T.flow:A"))
	deploy("A", "New")
	f.wantPaused(node, "T.flow:A T.flow:New")

	f.command(control.Resume, "T.flow", "")
	deploy("A", "New")
	f.wantPaused(node, "")
}

// deafBroker keeps operators' commands from a node.
type deafBroker struct{ driver.Broker }

func (b deafBroker) Connect(ctx context.Context, client driver.Client) (driver.Conn, error) {
	conn, err := b.Broker.Connect(ctx, client)
	return deafConn{conn}, err
}

type deafConn struct{ driver.Conn }

func (c deafConn) Consume(ctx context.Context, source driver.Source, out chan<- driver.Delivery) (driver.Consumer, error) {
	source.Topic = ""
	return c.Conn.Consume(ctx, source, out)
}

func TestPauseReachesAReplicaThatMissedTheCommand(t *testing.T) {
	f := localFabric(t)
	hearing, deaf := f.node(), f.node(func(c *mats.Config) { c.Broker = deafBroker{c.Broker} })
	hostNoter(hearing, "T.work")
	hostNoter(deaf, "T.work")
	f.start(hearing, deaf)
	f.command(control.Pause, "T.work", "")
	f.eventually("it has paused", func() bool { return pausedStages(deaf) == "T.work" })
	f.command(control.Resume, "T.work", "")
	f.eventually("it has resumed", func() bool { return pausedStages(deaf) == "" })
}
