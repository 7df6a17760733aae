package admin

import (
	"context"
	"fmt"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/printable"
)

// A Listing is the start of a box, in the queue's order.
type Listing struct {
	Letters []Letter `json:"letters"`
	// Total counts all that are in the box, and Partial says that Letters are fewer.
	Total   int  `json:"total"`
	Partial bool `json:"partial"`
}

// Browse looks at the first 1,000 letters of a box, or at about 16 MiB of them. It gives
// [ErrBusy] after waiting [Config.Patience] for its turn.
func (c *Client) Browse(ctx context.Context, box Box) (Listing, error) {
	listing := Listing{Letters: []Letter{}}
	err := c.read(ctx, box, c.patience, func(p *pass) error {
		listing.Total = p.Len()
		return p.each(always, c.visiting(box, func(l Letter, _ int) { listing.Letters = append(listing.Letters, l) }))
	})
	listing.Partial = len(listing.Letters) < listing.Total
	return listing, err
}

// Walk shows visit every letter in a box, however long that takes, and leaves them
// there. Nobody else can see them meanwhile, so visit should be quick. It also gets
// the number of letters in the box. A box that does not exist is empty.
//
// Letters that a Call may still wait for are checked with its process, which has 3
// seconds to answer. The same goes for Browse, Get and Reissue.
func (c *Client) Walk(ctx context.Context, box Box, visit func(letter Letter, total int)) error {
	_, err := c.scan(ctx, box, never, c.visiting(box, visit))
	return err
}

// visiting shows visit the letters of one pass, with their obstacles.
func (c *Client) visiting(box Box, visit func(letter Letter, total int)) batchFunc {
	callers := &callerCheck{Client: c}
	return func(p *pass, batch []driver.Message) error {
		entries := make([]*entry, len(batch))
		for i, m := range batch {
			entries[i] = newEntry(box, m).decode().dropEnvelope()
		}
		callers.decide(p.ctx, entries...)
		for _, each := range entries {
			visit(each.Letter, p.Len())
		}
		return nil
	}
}

// Get returns the first letter that has this ID, MessageID or TraceID, and leaves it
// in its box. It always reads the box itself, and may go through all of it, until ctx ends.
func (c *Client) Get(ctx context.Context, box Box, id string) (*Detail, error) {
	return c.Find(ctx, box, id, func(int, int) {})
}

// Find is [Client.Get] that tells progress how many letters it has examined.
func (c *Client) Find(ctx context.Context, box Box, id string, progress func(examined, total int)) (*Detail, error) {
	if id == "" {
		return nil, invalid("the id is empty")
	}
	var found *entry
	_, err := c.scan(ctx, box, func() bool { return found != nil }, func(p *pass, batch []driver.Message) error {
		for _, m := range batch {
			if found == nil && (m.ID == id || letterID(m) == id || traceID(m) == id) {
				found = newEntry(box, m)
			}
		}
		progress(p.examined, p.Len())
		return nil
	})
	if err != nil {
		return nil, err
	} else if found == nil {
		return nil, fmt.Errorf("%s%s: letter %q %w", c.prefix, box.queue(), printable.Cut(id, flow.MaxEndpointID), ErrNotFound)
	}
	(&callerCheck{Client: c}).decide(ctx, found.decode())
	return found.detail(), nil
}
