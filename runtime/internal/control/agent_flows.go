package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/printable"
)

// MaxQueries is how many of the database's connections operators' queries may take from a node.
const MaxQueries = 2

// Flows is what an [Agent] needs of a node to show and change what waits there.
type Flows interface {
	Inventory() *Inventory
	List(ctx context.Context, query Query) (Page, error)
	ReadKeys(ctx context.Context, endpoint string, keys []string) (Page, error)
	Cancel(ctx context.Context, endpoint string, change Change, by string) error
	Resume(ctx context.Context, stage string, change Change) error
	Unblock(ctx context.Context, endpoint string, change Change) error
	RunSchedule(ctx context.Context, id, by string) (traceID string, err error)
}

// timeLimits has the actions that run beside the agent, so that they hold up no other command.
var timeLimits = map[Action]time.Duration{
	ListFlows: QueryTime, ReadKeys: QueryTime,
	CancelFlow: ChangeTime, ResumeFlow: ChangeTime, UnblockKey: ChangeTime, RunSchedule: ChangeTime,
}

// runForFlows runs an action that has a time limit, and answers it.
func (a *Agent) runForFlows(ctx context.Context, command Command, answer Answer) {
	limited, cancel := context.WithTimeout(ctx, timeLimits[command.Action])
	defer cancel()
	err := fault.Recover(func() (err error) { // An input's UnmarshalJSON is the application's code.
		switch {
		case command.Node != a.Replica:
			return fmt.Errorf("%w: the action is for one replica", ErrInvalid)
		case command.Action == ListFlows || command.Action == ReadKeys:
			answer.Page, err = a.query(limited, command)
			return err
		}
		return a.change(limited, command, &answer)
	})
	if err != nil {
		answer.Error, answer.NotFound, answer.Invalid = err.Error(), errors.Is(err, ErrNotFound), errors.Is(err, ErrInvalid)
	}
	if err := a.send(ctx, command, answer); err != nil {
		a.Logger.Error("command not answered", "action", string(command.Action), "error", err)
	}
}

func (a *Agent) query(ctx context.Context, command Command) (Page, error) {
	if err := a.Queries.Acquire(ctx, 1); err != nil {
		return Page{}, errors.New("the database is still busy with earlier queries")
	}
	defer a.Queries.Release(1)
	if command.Action == ReadKeys {
		return a.Flows.ReadKeys(ctx, command.Query.Endpoint, command.Query.Keys)
	}
	return a.Flows.List(ctx, command.Query)
}

func (a *Agent) change(ctx context.Context, command Command, answer *Answer) (err error) {
	by := flow.Searchable(command.By, flow.MaxTraceID)
	attrs := []any{"action", string(command.Action), "target", command.Target, "by", by}
	if key := command.Change.Key; key != "" {
		attrs = append(attrs, "key", printable.Cut(key, flow.MaxKey))
	}
	switch command.Action {
	case CancelFlow:
		err = a.Flows.Cancel(ctx, command.Target, command.Change, by)
	case ResumeFlow:
		err = a.Flows.Resume(ctx, command.Target, command.Change)
	case UnblockKey:
		err = a.Flows.Unblock(ctx, command.Target, command.Change)
	default:
		answer.TraceID, err = a.Flows.RunSchedule(ctx, command.Target, by)
		attrs = append(attrs, "traceId", answer.TraceID)
	}
	if errors.Is(err, ErrInvalid) { // Its text may quote the input, which logs must not.
		a.log(attrs, ErrInvalid)
	} else {
		a.log(attrs, err)
	}
	return err
}
