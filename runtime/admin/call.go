package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/relay"
	"github.com/matsgen/matsgen/runtime/mats"
)

// A Request starts a real flow, with a full trace.
type Request struct {
	Endpoint string
	Data     json.RawMessage
	// TraceID defaults to the flow's id.
	TraceID string
	// NoReply only starts the flow. An endpoint without a reply needs it, or it
	// dead-letters the request. It is implied for one of a single stage, if a replica
	// is there to say so.
	NoReply bool
	// By says who is calling. It becomes the flow's initiator.
	By string
}

// A Reply is how a call ended.
type Reply struct {
	FlowID  string `json:"flowId"`
	TraceID string `json:"traceId"`
	// Message holds the Data or the Failure, and the flow's Path. It is nil if no
	// reply was awaited.
	Message *Message `json:"message,omitempty"`
}

// Call sends JSON to an endpoint and waits for its reply until ctx ends. Giving up
// does not cancel the flow. An endpoint that has no queue gives [ErrNotFound].
func (c *Client) Call(ctx context.Context, r Request) (Reply, error) {
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	if err := c.checkRequest(ctx, &r); err != nil {
		return Reply{}, err
	}
	start := flow.Initiation{
		Flow: flow.Identity{ID: uuid.Must(uuid.NewV7()), TraceID: r.TraceID, App: c.app, Initiator: r.By, Trace: flow.TraceFull},
		To:   r.Endpoint,
		Data: r.Data,
	}
	id, key := start.Flow.ID.String(), replyKey{flow: start.Flow.ID}
	end := c.replies.First(key)
	defer c.replies.Forget(key)
	if !r.NoReply {
		queue, err := c.replyQueue(ctx)
		if err != nil {
			return Reply{}, err
		}
		deadline := int64(math.MaxInt64)
		if at, ok := ctx.Deadline(); ok {
			deadline = at.UnixMilli()
		}
		start.ReplyTo = flow.CallFrame(queue, deadline)
	}
	first, err := flow.Start(start, time.Now().UnixMilli())
	if err != nil {
		return Reply{}, invalid("%w", err)
	}
	body, err := flow.Encode(first.Envelope)
	if err != nil {
		return Reply{}, invalid("%w", err)
	}
	result := Reply{FlowID: id, TraceID: first.Envelope.Flow.TraceID}
	c.logger.Info("calling an endpoint", "endpoint", r.Endpoint, "by", r.By, "flow", id)
	if err := relay.Publish(ctx, c.conn, driver.Message{To: driver.Queue{Name: first.Queue}, ID: id, Body: body}); err != nil {
		return result, fmt.Errorf("flow %s may or may not have started: %w", id, err)
	}
	if r.NoReply {
		return result, nil
	}
	select {
	case last := <-end:
		result.Message = messageOf(last.envelope)
		result.Message.To = c.app
		return result, nil
	case <-ctx.Done():
		return result, fmt.Errorf("%w to flow %s, which goes on or is dead-lettered: %w", ErrNoReply, id, ctx.Err())
	}
}

// checkRequest keeps a mistyped id from creating a queue, and a terminator from being asked
// for a reply.
func (c *Client) checkRequest(ctx context.Context, r *Request) error {
	if err := json.Unmarshal(r.Data, new(json.RawMessage)); err != nil {
		return invalid("the request is not JSON: %w", err)
	} else if !utf8.Valid(r.Data) {
		return invalid("the request is not UTF-8")
	}
	if err := c.CheckEndpoint(ctx, r.Endpoint); err != nil || r.NoReply {
		return err
	}
	hosts, err := c.describe(ctx, control.Command{Target: r.Endpoint}, 1, c.patience)
	for _, replica := range hosts {
		stages := slices.DeleteFunc(replica.Stages, func(s mats.StageDescription) bool { return s.Endpoint != r.Endpoint })
		r.NoReply = len(stages) == 1 && stages[0].Reply == "" && stages[0].State == ""
	}
	return err
}
