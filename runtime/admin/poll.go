package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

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

// A poll gathers the answers to one command.
type poll struct {
	changed chan struct{}

	mu        sync.Mutex
	byReplica map[string]control.Answer
}

// startPoll sends a command, and gathers answers until ctx ends, which it must.
func (c *Client) startPoll(ctx context.Context, command control.Command) (*poll, error) {
	p := &poll{changed: make(chan struct{}, 1), byReplica: map[string]control.Answer{}}
	command.ID = c.expectAnswers(ctx, p.add)
	return p, c.send(ctx, command)
}

// expectAnswers returns an id for commands, whose answers go to receive until ctx ends.
func (c *Client) expectAnswers(ctx context.Context, receive func(control.Answer)) (id string) {
	key := replyKey{command: uuid.NewString()}
	c.replies.Each(key, func(r reply) { receive(r.answer) })
	context.AfterFunc(ctx, func() { c.replies.Forget(key) })
	return key.command
}

func (p *poll) add(a control.Answer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.byReplica) < maxReplicas {
		p.byReplica[a.Replica] = a
	}
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

// await returns when enough says so, ctx ends, or the time is up.
func (p *poll) await(ctx context.Context, limit time.Duration, enough func() bool) {
	timeout := time.After(limit)
	for !enough() {
		select {
		case <-p.changed:
		case <-timeout:
			return
		case <-ctx.Done():
			return
		}
	}
}

// awaitCount is await for a number of answers. If that is not positive, it takes all the time.
func (p *poll) awaitCount(ctx context.Context, count int, limit time.Duration) {
	p.await(ctx, limit, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return count > 0 && len(p.byReplica) >= count
	})
}

// unanswered returns those of a roll call whose replicas gave none of the answers.
func unanswered(roll, answers []control.Answer) []control.Answer {
	heard := make(map[string]bool, len(answers))
	for _, a := range answers {
		heard[a.Replica] = true
	}
	return slices.DeleteFunc(roll, func(a control.Answer) bool { return heard[a.Replica] })
}

// answers are sorted by app and replica.
func (p *poll) answers() []control.Answer {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.SortedFunc(maps.Values(p.byReplica), func(a, b control.Answer) int {
		return cmp.Or(cmp.Compare(a.App, b.App), cmp.Compare(a.Replica, b.Replica))
	})
}
