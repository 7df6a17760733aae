package rabbit

import (
	"context"
	"log/slog"
	"sync"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// A receiver is the consuming side of a conn. It opens and closes the connections
// of the consumers, and holds what they share.
type receiver struct {
	conn       *conn
	links      *consumingLinks
	acker      *acker
	locks      sync.Map // of *lock, by name
	givingBack counter  // cancelled consumers with messages in transit, and unsent copies
	// transientFailures are of transient queues that are out of reach, which leaves the node healthy.
	transientFailures *failures
}

func newReceiver(c *conn, b *Broker, client driver.Client) *receiver {
	r := &receiver{
		conn: c, acker: newAcker(),
		transientFailures: newFailures(client.Logger, "rabbitmq non-persistent queue"),
	}
	linkFor := func(logger *slog.Logger) *link {
		return newLink(outage.NewTracker(logger, "rabbitmq consuming"), func(ctx context.Context) (*session, error) {
			return b.dial(ctx, client.Name+" (consuming)", r.acker.sending.Load)
		})
	}
	// The consumers of further connections log their outages.
	r.links = newConsumingLinks(c, linkFor(client.Logger), func() *link { return linkFor(slog.New(slog.DiscardHandler)) })
	return r
}

func (r *receiver) abort() { r.links.each((*session).abort) }

// close sends the last acknowledgements, and deletes the private queues before it
// disconnects. The consumers have stopped by then.
func (r *receiver) close(ctx context.Context) {
	if ctx.Err() != nil {
		r.abort()
	}
	r.acker.flush()
	r.links.first.ifUp(func(s *session) { r.conn.topology.deletePrivate(ctx, s) })
	r.links.each((*session).close)
}
