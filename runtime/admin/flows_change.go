package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// MaxInput bounds the input of [Client.ResumeFlow], in bytes. Every replica gets a copy.
const MaxInput = 1 << 20

// A FlowRef names the flow to act on.
type FlowRef struct {
	// Stage is that of a [WaitingFlow]. For a cancel, its endpoint will do.
	Stage string
	// ID, if set, is that of a [WaitingFlow]. The action then fails with [ErrNotFound] if the
	// flow has moved on since, and so never hits a later flow of the same key.
	ID string
	// Key is the flow's key for a cancel, and the awaited key for a resume. With an ID it
	// only goes to the logs.
	Key string
}

// CancelFlow has one replica cancel a keyed flow, as its generated Cancel function does. by goes
// to the logs and to the flow's caller.
//
// After [ErrNotFound], [ErrInvalid] or [ErrNoHost], nothing was done. After another error, such as
// [ErrNoReply], it may have been. It is safe to try again with the same ID.
func (c *Client) CancelFlow(ctx context.Context, ref FlowRef, by string) error {
	command := control.Command{Action: control.CancelFlow, Target: flow.EndpointOf(ref.Stage), By: by}
	return c.changeFlow(ctx, ref, command, "keyed endpoint", func(i *control.Inventory) []string { return i.Keyed })
}

// ResumeFlow has one replica continue a flow that awaits, as its generated Resume function does.
// If input is not of the stage's type, or has a field that the type lacks, the error is
// [ErrInvalid]. The rest is as for [Client.CancelFlow].
func (c *Client) ResumeFlow(ctx context.Context, ref FlowRef, input json.RawMessage, by string) error {
	if len(input) > MaxInput {
		return invalid("the input takes %d bytes, and the limit is %d", len(input), MaxInput)
	}
	if err := json.Unmarshal(input, new(json.RawMessage)); err != nil {
		return invalid("the input is not JSON: %w", err)
	}
	command := control.Command{Action: control.ResumeFlow, Target: ref.Stage, By: by, Change: control.Change{Input: input}}
	return c.changeFlow(ctx, ref, command, "stage that awaits", func(i *control.Inventory) []string { return i.Awaits })
}

// UnblockKey gives up on what holds up a request that CanUnblock, such as an earlier request that
// was lost with its queue. The requests that have waited then run in their order. Should the
// earlier one come after all, it runs after them. ref needs both an ID and a Key. The rest is
// as for [Client.CancelFlow].
func (c *Client) UnblockKey(ctx context.Context, ref FlowRef, by string) error {
	if ref.ID == "" || ref.Key == "" {
		return invalid("name the request by its id and its key")
	}
	command := control.Command{Action: control.UnblockKey, Target: flow.EndpointOf(ref.Stage), By: by}
	return c.changeFlow(ctx, ref, command, "keyed endpoint", func(i *control.Inventory) []string { return i.Keyed })
}

// changeFlow gives a command to a replica that has its target among the targets of a kind.
func (c *Client) changeFlow(ctx context.Context, ref FlowRef, command control.Command, kind string, targets func(*control.Inventory) []string) error {
	database, place, err := ref.check()
	if err != nil {
		return err
	}
	command.Change.Key, command.Change.Place = ref.Key, place
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	r, err := c.callRoll(ctx, flow.EndpointOf(command.Target))
	if err != nil {
		return err
	}
	if !slices.Contains(r.all(targets), command.Target) {
		return r.lacking(kind, command.Target, r.all(targets))
	}
	err = fmt.Errorf("%w for %s with the database that the flow was listed in", ErrNoHost, command.Target)
	for _, replicas := range r.databases(func(i *control.Inventory) bool {
		return slices.Contains(targets(i), command.Target) && (database == "" || database == i.Database)
	}) {
		if _, err = c.change(ctx, replicas[0].Replica, command); !errors.Is(err, ErrNotFound) {
			break
		}
	}
	return err
}

func (ref FlowRef) check() (database string, place control.Place, err error) {
	switch {
	case !validStage(ref.Stage):
		return "", place, invalid("%q must have the form Service.name or Service.name:Stage", bounded(ref.Stage))
	case !utf8.ValidString(ref.Key):
		return "", place, invalid("the key is not valid UTF-8")
	case ref.ID == "" && ref.Key == "":
		return "", place, invalid("name the flow by its id or its key")
	case ref.ID == "":
		return "", place, nil
	}
	database, text, _ := strings.Cut(ref.ID, "_")
	if place, err = parsePlace(text); err != nil || place.Timer || place.ID == uuid.Nil {
		return "", place, invalid("%q is not the id of a parked flow", bounded(ref.ID))
	}
	return database, place, nil
}

// change asks only once, since a replica that is silent may have obeyed.
func (c *Client) change(ctx context.Context, replica string, command control.Command) (control.Answer, error) {
	command.By = bounded(command.By)
	log := c.logger.With("action", string(command.Action), "target", command.Target, "node", bounded(replica), "by", command.By)
	if key := command.Change.Key; key != "" {
		log = log.With("key", bounded(key))
	}
	log.Info("sending a command")
	answer, err := c.ask(ctx, replica, command, control.ChangeTime)
	switch {
	case err == nil:
		log.Info("command obeyed")
	case errors.Is(err, ErrInvalid): // Its text may quote the input, which logs must not.
		log.Warn("command failed", "error", ErrInvalid)
	case errors.Is(err, ErrNoReply):
		err = fmt.Errorf("%w; it may yet obey", err)
		fallthrough
	default:
		log.Warn("command failed", "error", err)
	}
	return answer, err
}
