package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

const replyPrefetch = 64

// replies hands what comes to the client's private queue to those who wait for it.
// The queue is opened on first use, so looking at dead letters creates none.
type replies struct {
	once  sync.Once
	queue string
	open  chan struct{}
	err   error // set before open closes

	// waiting holds a func(reply), which must not block, by command or flow id.
	waiting sync.Map
}

// A reply is a node's answer to a command, or else the end of a flow.
type reply struct {
	answer   control.Answer
	envelope *flow.Envelope
}

// expect has hear called with each reply to id, until stop, and returns their queue.
func (c *Client) expect(ctx context.Context, id string, hear func(reply)) (queue string, stop func(), err error) {
	r := &c.replies
	r.once.Do(func() {
		r.queue, r.open = c.app+"~replies."+uuid.NewString(), make(chan struct{})
		if err := c.spawn(c.receiveReplies); err != nil {
			r.err = err
			close(r.open)
		}
	})
	select {
	case <-r.open:
		err = r.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return "", nil, fmt.Errorf("open a queue for the answers: %w", err)
	}
	r.waiting.Store(id, hear)
	return r.queue, func() { r.waiting.Delete(id) }, nil
}

func (c *Client) receiveReplies() {
	r := &c.replies
	deliveries := make(chan driver.Delivery, replyPrefetch)
	source := driver.Source{Queue: driver.Queue{Name: r.queue, Kind: driver.Private}, Prefetch: replyPrefetch}
	_, r.err = c.conn.Consume(c.life, source, deliveries)
	close(r.open)
	for r.err == nil {
		select {
		case <-c.life.Done():
			return
		case delivery := <-deliveries:
			delivery.Ack()
			id, decoded := decodeReply(delivery.Body)
			if hear, ok := r.waiting.Load(id); ok {
				hear.(func(reply))(decoded)
			}
		}
	}
}

// decodeReply returns no id for what is neither kind of reply.
func decodeReply(body []byte) (id string, r reply) {
	if json.Unmarshal(body, &r.answer) == nil && r.answer.Command != "" {
		return r.answer.Command, r
	}
	if e, err := flow.Decode(body); err == nil {
		return e.Flow.ID.String(), reply{envelope: e}
	}
	return "", r
}
