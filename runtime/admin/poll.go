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
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// maxReplicas bounds what is kept of the answers to one command.
const maxReplicas = 5000

// send broadcasts a command to all nodes.
func (c *Client) send(ctx context.Context, command control.Command) error {
	body, err := json.Marshal(command)
	if err == nil {
		err = relay.Publish(ctx, c.conn, driver.Message{To: driver.Queue{Name: control.Topic, Kind: driver.Topic}, Body: body})
	}
	if err != nil {
		return fmt.Errorf("send the command to the nodes: %w", err)
	}
	return nil
}

// A poll gathers the answers to one command.
type poll struct {
	stop    func()
	changed chan struct{}

	mu        sync.Mutex
	byReplica map[string]control.Answer
}

func (c *Client) startPoll(ctx context.Context, command control.Command) (p *poll, err error) {
	p = &poll{changed: make(chan struct{}, 1), byReplica: map[string]control.Answer{}}
	command.ID = uuid.NewString()
	if command.ReplyTo, p.stop, err = c.expect(ctx, command.ID, p.hear); err != nil {
		return nil, err
	}
	if err := c.send(ctx, command); err != nil {
		p.stop()
		return nil, err
	}
	return p, nil
}

func (p *poll) hear(r reply) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.byReplica) < maxReplicas {
		p.byReplica[r.answer.Replica] = r.answer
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

func (p *poll) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.byReplica)
}

func (p *poll) heard(replica string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, ok := p.byReplica[replica]
	return ok
}

// answers are sorted by app and replica.
func (p *poll) answers() []control.Answer {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.SortedFunc(maps.Values(p.byReplica), func(a, b control.Answer) int {
		return cmp.Or(cmp.Compare(a.App, b.App), cmp.Compare(a.Replica, b.Replica))
	})
}
