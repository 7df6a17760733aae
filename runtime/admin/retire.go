package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/printable"
)

const (
	// rollCallTime is how long replicas have to say that they host an endpoint.
	rollCallTime = 3 * time.Second
	// maxDrains bounds the passes through a queue that keeps filling.
	maxDrains = 5
)

// ErrInUse is wrapped by the error for retiring an endpoint that someone hosts or consumes.
var ErrInUse = errors.New("in use")

// A Retirement is what retiring an endpoint removes, and what it keeps.
type Retirement struct {
	Endpoint string `json:"endpoint"`
	// Queues are deleted, and Messages with them.
	Queues   []string `json:"queues"`
	Messages int      `json:"messages"`
	// Dead and Muted count the letters, which are kept.
	Dead  int `json:"dead"`
	Muted int `json:"muted"`
}

// kept returns the count for a kind of queue whose messages are kept, and otherwise nil.
func (r *Retirement) kept(kind QueueKind) *int {
	return map[QueueKind]*int{QueueDead: &r.Dead, QueueMuted: &r.Muted}[kind]
}

// PlanRetirement returns what [Client.Retire] would do now, or why it would refuse.
func (c *Client) PlanRetirement(ctx context.Context, endpoint string) (Retirement, error) {
	if err := (Box{Endpoint: endpoint}).check(); err != nil {
		return Retirement{}, err
	}
	overview, err := c.Queues(ctx)
	if err != nil {
		return Retirement{}, err
	}
	queues := slices.DeleteFunc(overview.Queues, func(q Queue) bool { return q.Endpoint != endpoint })
	if len(queues) == 0 {
		return Retirement{}, fmt.Errorf("endpoint %s %w: it has no queue under the prefix %q", endpoint, ErrNotFound, c.prefix)
	}
	if err := c.checkNotHosted(ctx, endpoint); err != nil {
		return Retirement{}, err
	}
	plan := Retirement{Endpoint: endpoint, Queues: []string{}}
	for _, q := range queues {
		depth := q.Depth()
		// The listing may lag, but a look at a non-persistent message would have its stage drop it.
		if q.Kind != QueueTransient && q.Kind != QueueExpress {
			if depth, err = c.measure(ctx, q.Name); err != nil {
				return Retirement{}, err
			}
		}
		if q.Stage != "" { // Only the listing counts the events that a broker keeps with their topic.
			depth = max(depth, q.Depth())
		}
		if kept := plan.kept(q.Kind); kept != nil && depth > 0 {
			*kept = depth
		} else {
			plan.Queues, plan.Messages = append(plan.Queues, q.Name), plan.Messages+depth
		}
	}
	return plan, nil
}

// Retire deletes the queues of an endpoint, a subscription or a schedule that has been
// removed for good, with the messages in them. Dead and muted letters are kept. It gives
// [ErrInUse] while a replica hosts the endpoint, even paused, or a queue has a consumer.
// It needs the listing of [Client.Queues]. by goes to the log. A flow that is parked for the
// reply to a deleted request, and has no timeout, gets a failure.
//
// The result is valid along with an error too. A later message that is sent to the
// endpoint creates its queue anew; an event does not.
func (c *Client) Retire(ctx context.Context, endpoint, by string) (Retirement, error) {
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	attrs := []any{"action", "retire", "endpoint", bounded(endpoint), "by", bounded(by)}
	c.logger.Info("retiring queues", attrs...)
	plan, err := c.PlanRetirement(ctx, endpoint)
	done, blobs := Retirement{Endpoint: endpoint, Queues: []string{}, Dead: plan.Dead, Muted: plan.Muted}, blobKeys{}
	for _, queue := range plan.Queues {
		if err = c.retireQueue(ctx, queue, &done, blobs); err != nil {
			break
		}
	}
	err = errors.Join(err, c.releaseBlobs(ctx, endpoint, blobs))
	if attrs = append(attrs, "queues", len(done.Queues), "messages", done.Messages); err != nil {
		c.logger.Warn("retiring queues failed", append(attrs, "error", err)...)
	} else {
		c.logger.Info("retired queues", attrs...)
	}
	return done, err
}

// checkNotHosted asks the replicas, since a stage that is paused or stands by has no consumer.
func (c *Client) checkNotHosted(ctx context.Context, endpoint string) error {
	hosts, err := c.describe(ctx, control.Command{Target: endpoint}, 1, rollCallTime)
	if len(hosts) > 0 {
		return fmt.Errorf("%s is %w: %s hosts it on %s", endpoint, ErrInUse, printable.Cut(hosts[0].App, flow.MaxName), bounded(hosts[0].Replica))
	}
	return cmp.Or(err, ctx.Err(), c.Health()) // silence means nothing during an outage
}

// measure returns the length of a queue that has no consumer.
func (c *Client) measure(ctx context.Context, queue string) (length int, err error) {
	open, ofStage := c.admin.Browse, classify(queue).Stage != ""
	if ofStage {
		open = c.admin.Open // which tells of a consumer
	}
	err = c.readUnused(ctx, open, queue, func(p *pass) error {
		if length = p.Len(); ofStage {
			return nil
		}
		return p.each(always, func(*pass, []driver.Message) error { return nil }) // which keeps the letters' order
	})
	return length, err
}

func (c *Client) readUnused(ctx context.Context, open opener, queue string, use func(*pass) error) error {
	// The wait is for someone's look to end, and for the broker to notice that our own has.
	err := c.readQueue(ctx, open, queue, rollCallTime, use)
	if errors.Is(err, ErrBusy) {
		return fmt.Errorf("the queue %s%s is %w: it has a consumer", c.prefix, queue, ErrInUse)
	}
	return err
}

func (c *Client) retireQueue(ctx context.Context, queue string, done *Retirement, blobs blobKeys) (err error) {
	if kept := done.kept(classify(queue).Kind); kept != nil {
		// A letter may have come since the plan was made.
		if *kept, err = c.measure(ctx, queue); err != nil || *kept > 0 {
			return err
		}
	} else if err := c.drain(ctx, queue, done, blobs); err != nil {
		return err
	}
	rest, err := c.admin.Delete(ctx, queue)
	if err != nil {
		return fmt.Errorf("delete %s%s: %w", c.prefix, queue, err)
	}
	done.Queues, done.Messages = append(done.Queues, queue), done.Messages+rest
	return nil
}

// drain removes a queue's messages one batch after another, to learn of their blobs.
func (c *Client) drain(ctx context.Context, queue string, done *Retirement, blobs blobKeys) (err error) {
	for passes, empty := 0, false; passes < maxDrains && !empty && err == nil; passes++ {
		var head *driver.Message
		err = c.readUnused(ctx, c.admin.Open, queue, func(p *pass) error {
			empty = p.Len() == 0
			return p.each(never, func(p *pass, batch []driver.Message) error {
				all := make([]int, len(batch))
				for i := range all {
					all[i] = i
				}
				if err := c.failCallers(p.lingering, done.Endpoint, batch); err != nil {
					return err
				}
				if err := p.Remove(p.lingering, all); err != nil {
					return err
				}
				head, done.Messages = cmp.Or(head, &batch[0]), done.Messages+len(batch)
				blobs.add(batch...)
				return nil
			})
		})
		if err != nil && head != nil { // a reader may put off removing it until the end
			blobs.spare(*head)
		}
	}
	return err
}
