package admin

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// A replyKey says what a reply answers. One of its fields is set.
type replyKey struct {
	command, query string
	flow           uuid.UUID
}

// A reply is a node's answer to a command or to a query, or else the end of a flow.
type reply struct {
	answer   control.Answer
	calls    control.WaitingAnswer
	envelope *flow.Envelope
}

// replyQueue opens the client's private queue on first use, so that looking at dead
// letters creates none.
func (c *Client) replyQueue(ctx context.Context) (string, error) {
	address, err := c.replies.Address(ctx)
	if err != nil {
		return "", fmt.Errorf("open a queue for the answers: %w", err)
	}
	return address.Queue, nil
}

func (c *Client) receive(body []byte) {
	var r reply
	waiting := func(id uuid.UUID) bool { return c.replies.Waiting(replyKey{flow: id}) }
	if json.Unmarshal(body, &r.answer) == nil && r.answer.Command != "" {
		c.replies.Deliver(replyKey{command: r.answer.Command}, r)
	} else if json.Unmarshal(body, &r.calls) == nil && r.calls.Query != "" {
		c.replies.Deliver(replyKey{query: r.calls.Query}, r)
	} else if e, err := flow.Decode(body); err == nil {
		c.replies.Deliver(replyKey{flow: e.Flow.ID}, reply{envelope: e})
	} else if answer, asked := control.AnswerWaiting(body, waiting); asked {
		c.conn.Publish(c.life, answer, func(error) {}) // the other tool takes silence for no
	}
}
