package admin

import (
	"context"
	"maps"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// Reissue sends letters, muted or not, back to the stages that gave up on them, with
// a fresh set of attempts. It skips those with an [Obstacle]. If it is cut short,
// some may be both sent and still in the box. Reissue them again: a stage that keeps
// a record drops the repeat.
func (c *Client) Reissue(ctx context.Context, box Box, a Action) (Result, error) {
	return c.act(ctx, "reissue", box, a, func(l *entry) (*driver.Message, Obstacle, error) {
		if obstacle := l.decode().Obstacle; obstacle != "" && (!a.Force || !obstacle.Forcible()) {
			return nil, obstacle, nil
		}
		m, err := l.reissued()
		return m, "", err
	})
}

// Mute moves letters to the endpoint's muted box, with [Action.By] and [Action.Why].
func (c *Client) Mute(ctx context.Context, box Box, a Action) (Result, error) {
	if box.Muted {
		return Result{}, invalid("these letters are muted already")
	}
	muting := map[string]string{headerMutedBy: bounded(a.By), headerMutedWhy: bounded(a.Why), headerMutedAt: time.Now().UTC().Format(time.RFC3339Nano)}
	return c.act(ctx, "mute", box, a, func(l *entry) (*driver.Message, Obstacle, error) {
		m := l.addressedTo(Box{Endpoint: box.Endpoint, Muted: true}.queue())
		maps.Copy(m.Headers, muting)
		return m, "", nil
	})
}

// Unmute moves letters from a muted box back among the endpoint's dead letters.
func (c *Client) Unmute(ctx context.Context, box Box, a Action) (Result, error) {
	if !box.Muted {
		return Result{}, invalid("these letters are not muted")
	}
	return c.act(ctx, "unmute", box, a, func(l *entry) (*driver.Message, Obstacle, error) {
		return l.addressedTo(Box{Endpoint: box.Endpoint}.queue()), "", nil
	})
}

// Delete removes letters for good, which ends their flows. Nodes that have a blob store
// then remove the blobs of their attachments, unless another letter needs them.
func (c *Client) Delete(ctx context.Context, box Box, a Action) (Result, error) {
	return c.act(ctx, "delete", box, a, func(*entry) (*driver.Message, Obstacle, error) { return nil, "", nil })
}

// addressedTo returns a copy of the message for a durable queue, not muted.
func (l *entry) addressedTo(queue string) *driver.Message {
	m := l.message
	m.To, m.Headers = driver.Queue{Name: queue}, map[string]string{}
	for name, value := range l.message.Headers {
		if name != headerMutedBy && name != headerMutedWhy && name != headerMutedAt {
			m.Headers[name] = value
		}
	}
	return &m
}

// reissued never uses the stage's classic queues, which confirm nothing. The
// stage takes a non-persistent flow from the others as well.
func (l *entry) reissued() (m *driver.Message, err error) {
	e, queue := l.envelope, l.target
	// A subscription has only the one queue, and an event's To is its topic.
	if e != nil && e.Flow.Interactive && !e.Event && e.To == l.target {
		queue = flow.InteractiveQueue(l.target)
	}
	m = l.addressedTo(queue)
	m.Headers = flow.WithAttempts(m.Headers, 0) // which also has the stage look in its inbox first
	if e != nil && e.Flow.ExpiresAt != 0 {
		e.Repeats = true
		if e.Expired(time.Now().UnixMilli()) { // or the stage would drop it
			e.Flow.ExpiresAt = 0
		}
		m.Body, err = flow.Encode(e)
	}
	return m, err
}
