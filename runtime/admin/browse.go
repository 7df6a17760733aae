package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/printable"
)

// A Listing is what one look into a box showed.
type Listing struct {
	// Letters are in the queue's order. [GroupLetters] sorts them by cause.
	Letters []Letter `json:"letters"`
	// Total counts all that are in the box. It is unknown if Busy.
	Total int `json:"total"`
	// Partial says that there may be more than Letters.
	Partial bool `json:"partial"`
	// Busy says that someone else was holding the letters, so none could be seen.
	Busy bool `json:"busy,omitempty"`
}

// Browse looks at the first 1,000 letters of a box, or at about 16 MiB of them, and
// leaves them there. It returns fewer if decoding them outlasts [Config.Patience]. A
// box that does not exist is empty.
//
// Letters that a Call may still wait for are checked with its process, which has 3
// seconds more to answer. The same goes for Walk, Get and Reissue.
func (c *Client) Browse(ctx context.Context, box Box) (Listing, error) {
	listing := Listing{Letters: []Letter{}}
	var messages []driver.Message
	err := c.read(ctx, box, c.patience, func(p *pass) error {
		listing.Total = p.Len()
		return p.each(always, func(batch []driver.Message) error {
			messages = append(messages, batch...)
			return nil
		})
	})
	if listing.Busy = errors.Is(err, ErrBusy); err != nil && !listing.Busy {
		return Listing{}, err
	}
	var entries []*entry
	deadline := time.Now().Add(c.patience) // bodies can be made to take long to decode
	for _, m := range messages {
		if entries = append(entries, newEntry(box, m).decode().dropEnvelope()); time.Now().After(deadline) {
			break
		}
	}
	(&callerCheck{Client: c}).decide(ctx, entries...)
	for _, p := range entries {
		listing.Letters = append(listing.Letters, p.Letter)
	}
	listing.Partial = listing.Busy || len(entries) < listing.Total
	return listing, nil
}

// Walk shows visit every letter in a box, however long that takes, and leaves them
// there. Nobody else can see them meanwhile, so visit should be quick. It also gets
// the number of letters in the box.
func (c *Client) Walk(ctx context.Context, box Box, visit func(letter Letter, total int)) error {
	callers := &callerCheck{Client: c}
	_, err := c.scan(ctx, box, never, func(p *pass, batch []driver.Message) error {
		entries := make([]*entry, len(batch))
		for i, m := range batch {
			entries[i] = newEntry(box, m).decode().dropEnvelope()
		}
		callers.decide(p.ctx, entries...)
		for _, each := range entries {
			visit(each.Letter, p.Len())
		}
		return nil
	})
	return err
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
