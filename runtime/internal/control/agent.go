package control

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"

	"golang.org/x/sync/semaphore"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/printable"
)

// An Agent runs the commands that one node hears, and answers them.
type Agent struct {
	App, Replica string
	Conn         driver.Conn
	SizeLimit    flow.SizeLimit
	Logger       *slog.Logger
	Traffic      *Traffic
	// Stages returns the ids of the node's stages that a target stands for.
	Stages func(target string) []string
	// Describe returns a mats.Description as JSON. Counting retries takes a query.
	Describe func(countRetries bool) ([]byte, error)
	// Pause runs a Pause or a Resume.
	Pause          func(context.Context, Command) error
	SetConcurrency func(ctx context.Context, target string, concurrency int) error

	Flows Flows
	// Queries has room for MaxQueries. Go runs work that the node's stop waits for.
	Queries *semaphore.Weighted
	Go      func(func())
}

// Hear takes a message from [flow.ControlTopic]. It passes over a command that is for other nodes.
func (a *Agent) Hear(ctx context.Context, body []byte) error {
	var command Command
	if err := json.Unmarshal(body, &command); err != nil {
		return err
	}
	answer := Answer{Command: command.ID, App: a.App, Replica: a.Replica, Stages: a.Stages(command.Target)}
	if command.Node != "" && command.Node != a.App && command.Node != a.Replica || command.Target != "" && answer.Stages == nil {
		return nil
	}
	if timeLimits[command.Action] > 0 {
		a.Go(func() { a.runForFlows(ctx, command, answer) })
		return nil
	}
	if err := a.run(ctx, command, &answer); err != nil {
		answer.Error = err.Error()
	}
	return a.send(ctx, command, answer)
}

func (a *Agent) send(ctx context.Context, command Command, answer Answer) error {
	body, err := answer.encode(command.Action, a.SizeLimit)
	if err == nil {
		// The answer bypasses the relay, since a tool's bad address is no trouble of the node's.
		a.Conn.Publish(ctx, driver.Message{To: driver.Queue{Name: command.ReplyTo, Kind: driver.Private}, Body: body}, func(error) {})
	}
	return err
}

func (a *Agent) run(ctx context.Context, command Command, answer *Answer) (err error) {
	attrs := []any{"action", string(command.Action), "target", command.Target, "by", printable.Cut(command.By, flow.MaxTraceID)}
	switch command.Action {
	case Describe:
		answer.Description, err = a.Describe(command.Target == "") // With a target, it is only a roll call.
		return err
	case Summarize:
		answer.Summary = a.Traffic.Summarize()
		return nil
	case TakeInventory:
		answer.Inventory = a.Flows.Inventory()
		return nil
	case Pause, Resume:
		err = a.Pause(ctx, command)
	case SetConcurrency:
		attrs = append(attrs, "concurrency", command.Concurrency)
		err = a.SetConcurrency(ctx, command.Target, command.Concurrency)
	default:
		return fmt.Errorf("the action %q is unknown to this version of matsgen", printable.Cut(string(command.Action), flow.MaxName))
	}
	a.log(attrs, err)
	return err
}

func (a *Agent) log(attrs []any, err error) {
	if err != nil {
		a.Logger.Warn("command failed", append(attrs, "error", err)...)
	} else {
		a.Logger.Info("command obeyed", attrs...)
	}
}
