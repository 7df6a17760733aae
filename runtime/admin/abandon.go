package admin

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// abandon is the mover of a deletion. The letter's successor, if it needs one, frees its key
// and ends the wait that only it could end.
func abandon(l *entry) (*driver.Message, Obstacle, error) {
	e := l.decode().envelope
	if e == nil {
		return nil, "", nil
	}
	out, needed := flow.Abandon(e, l.message.Headers, time.Now().UnixMilli())
	if !needed {
		return nil, "", nil
	}
	l.dropsBlobs = len(out.Envelope.Attachments) == 0
	m, err := encodeAbandon(out)
	return &m, "", err
}

// encodeAbandon always uses a durable queue, since [flow.Abandon] makes the flow persistent.
func encodeAbandon(out flow.Outgoing) (m driver.Message, err error) {
	m = driver.Message{To: driver.Queue{Name: out.Queue}, ID: out.Envelope.ID.String(), Headers: out.Headers}
	m.Body, err = flow.Encode(out.Envelope)
	return m, err
}

// failCallers ends the waits that flows elsewhere have for the requests of an endpoint that is
// being retired. It returns once the broker has confirmed that.
func (c *Client) failCallers(ctx context.Context, endpoint string, requests []driver.Message) error {
	var group errgroup.Group
	for _, request := range requests {
		e, err := envelopeOf(request)
		if err != nil {
			continue
		}
		e.Turn = nil // No replica is left to give it its turn.
		if out, needed := flow.Abandon(e, nil, time.Now().UnixMilli()); needed && flow.EndpointOf(out.Envelope.To) != endpoint {
			out.Envelope.Failure.Message = "an operator retired " + endpoint
			group.Go(func() error {
				m, err := encodeAbandon(out)
				if err == nil {
					err = relay.Publish(ctx, c.conn, m)
				}
				if err != nil {
					return fmt.Errorf("tell %s that no reply will come: %w", out.Queue, err)
				}
				return nil
			})
		}
	}
	return group.Wait()
}
