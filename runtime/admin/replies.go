package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/relay"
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

// maxReplicas bounds what is kept of the answers to one command.
const maxReplicas = 5000

// send broadcasts a command to all nodes.
func (c *Client) send(ctx context.Context, command control.Command) (err error) {
	if command.ReplyTo, err = c.replyQueue(ctx); err != nil {
		return err
	}
	body, _ := json.Marshal(command) // strings and numbers cannot fail
	if err := relay.Publish(ctx, c.conn, driver.Message{To: driver.Queue{Name: flow.ControlTopic, Kind: driver.Topic}, Body: body}); err != nil {
		return fmt.Errorf("send the command to the nodes: %w", err)
	}
	return nil
}

// A poll gathers the answers to one command, for one goroutine.
type poll struct {
	incoming  chan *control.Answer
	byReplica map[string]control.Answer
}

// startPoll sends a command, and gathers answers until ctx ends, which it must.
func (c *Client) startPoll(ctx context.Context, command control.Command) (*poll, error) {
	p := &poll{make(chan *control.Answer, maxReplicas), map[string]control.Answer{}}
	command.ID = c.expectAnswers(ctx, func(a control.Answer) {
		select {
		case p.incoming <- &a:
		default:
		}
	})
	return p, c.send(ctx, command)
}

// expectAnswers returns an id for commands, whose answers go to receive until ctx ends.
func (c *Client) expectAnswers(ctx context.Context, receive func(control.Answer)) (id string) {
	key := replyKey{command: uuid.NewString()}
	c.replies.Each(key, func(r reply) { receive(r.answer) })
	context.AfterFunc(ctx, func() { c.replies.Forget(key) })
	return key.command
}

// await returns when enough says so, ctx ends, or the time is up.
func (p *poll) await(ctx context.Context, limit time.Duration, enough func() bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for !enough() && len(p.byReplica) < maxReplicas && (ctx.Err() == nil || len(p.incoming) > 0) {
		select {
		case a := <-p.incoming:
			p.byReplica[a.Replica] = *a
		case <-ctx.Done():
		}
	}
}

// awaitCount is await for a number of answers. If that is not positive, it takes all the time.
func (p *poll) awaitCount(ctx context.Context, count int, limit time.Duration) {
	p.await(ctx, limit, func() bool { return count > 0 && len(p.byReplica) >= count })
}

// answers are those that have come so far, sorted by app and replica.
func (p *poll) answers() []control.Answer {
	p.await(context.Background(), 0, never)
	return slices.SortedFunc(maps.Values(p.byReplica), func(a, b control.Answer) int {
		return cmp.Or(cmp.Compare(a.App, b.App), cmp.Compare(a.Replica, b.Replica))
	})
}

// unanswered returns those of a roll call whose replicas have not answered this poll.
func (p *poll) unanswered(roll *poll) []control.Answer {
	return slices.DeleteFunc(roll.answers(), func(a control.Answer) bool {
		_, heard := p.byReplica[a.Replica]
		return heard
	})
}
