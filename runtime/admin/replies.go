package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/mailbox"
)

// replies hands what comes to the client's private queue to those who wait for it.
// The queue is opened on first use, so looking at dead letters creates none.
type replies struct {
	once    sync.Once
	mailbox *mailbox.Mailbox
	err     error // that kept the mailbox from running

	// waiting holds a func(reply), which must not block, by the id of a command, a query or a flow.
	waiting sync.Map
}

// A reply is a node's answer to a command or to a query, or else the end of a flow.
type reply struct {
	answer   control.Answer
	calls    control.WaitingAnswer
	envelope *flow.Envelope
}

// expect has hear called with each reply to id, until stop, and returns their queue.
func (c *Client) expect(ctx context.Context, id string, hear func(reply)) (queue string, stop func(), err error) {
	r := &c.replies
	r.once.Do(func() {
		r.mailbox = mailbox.New(c.conn, c.app+"~replies.", "")
		r.err = c.spawn(func() { r.mailbox.Run(c.life, c.receive) })
	})
	var address mailbox.Address
	if err = r.err; err == nil {
		address, err = r.mailbox.Address(ctx)
	}
	if err != nil {
		return "", nil, fmt.Errorf("open a queue for the answers: %w", err)
	}
	r.waiting.Store(id, hear)
	return address.Queue, func() { r.waiting.Delete(id) }, nil
}

func (c *Client) receive(body []byte) {
	id, decoded := decodeReply(body)
	if hear, ok := c.replies.waiting.Load(id); ok {
		hear.(func(reply))(decoded)
	} else if answer, asked := control.AnswerWaiting(body, c.replies.isWaiting); asked {
		c.conn.Publish(c.life, answer, func(error) {}) // the other tool takes silence for no
	}
}

func (r *replies) isWaiting(flowID uuid.UUID) bool {
	_, ok := r.waiting.Load(flowID.String())
	return ok
}

// decodeReply returns no id for what is no kind of reply.
func decodeReply(body []byte) (id string, r reply) {
	if json.Unmarshal(body, &r.answer) == nil && r.answer.Command != "" {
		return r.answer.Command, r
	}
	if json.Unmarshal(body, &r.calls) == nil && r.calls.Query != "" {
		return r.calls.Query, r
	}
	if e, err := flow.Decode(body); err == nil {
		return e.Flow.ID.String(), reply{envelope: e}
	}
	return "", r
}
