package mats

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// listenForCommands lets operators' tools steer and watch the node.
func (n *Node) listenForCommands(ctx context.Context) error {
	if len(n.stages) == 0 {
		return nil
	}
	return n.startListener(ctx, &listener{topic: control.Topic, hear: n.hearCommand})
}

func (n *Node) hearCommand(ctx context.Context, body []byte) error {
	var command control.Command
	if err := json.Unmarshal(body, &command); err != nil {
		return err
	}
	if command.Node != "" && command.Node != n.app && command.Node != n.replica {
		return nil
	}
	answer := control.Answer{Command: command.ID, App: n.app, Replica: n.replica}
	for _, h := range n.stagesOf(command.Target) {
		answer.Stages = append(answer.Stages, h.id)
	}
	if command.Target != "" && answer.Stages == nil {
		return nil
	}
	if err := n.obey(ctx, command, &answer); err != nil {
		answer.Error = err.Error()
	}
	body, err := json.Marshal(answer)
	if err == nil {
		// Not through the relay: a tool's bad address is no trouble of this node's.
		n.conn.Publish(n.alive, driver.Message{To: driver.Queue{Name: command.ReplyTo, Kind: driver.Private}, Body: body}, func(error) {})
	}
	return err
}

func (n *Node) obey(ctx context.Context, command control.Command, answer *control.Answer) (err error) {
	attrs := []any{"action", string(command.Action), "target", command.Target, "by", flow.Cut(command.By, flow.MaxTraceID)}
	switch command.Action {
	case control.Describe:
		description := n.Describe()
		if command.Target == "" { // with one, it is only a roll call
			description.Retries = n.describeRetries()
		}
		answer.Description, err = json.Marshal(description)
		return err
	case control.Summarize:
		answer.Summary = n.summarize()
		return nil
	case control.Pause, control.Resume:
		err = n.obeyPause(ctx, command)
	case control.SetConcurrency:
		err, attrs = n.SetConcurrency(ctx, command.Target, command.Concurrency), append(attrs, "concurrency", command.Concurrency)
	default:
		return fmt.Errorf("the action %q is unknown to this version of matsgen", flow.Cut(string(command.Action), flow.MaxName))
	}
	if err != nil {
		n.logger.Warn("command failed", append(attrs, "error", err)...)
	} else {
		n.logger.Info("command obeyed", attrs...)
	}
	return err
}
