package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

const screenful = 25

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
// leaves them there. After [Config.Patience] it returns as soon as it has a screenful. A
// box that does not exist is empty.
//
// Letters that a Call may still wait for are checked with its process, which has 3
// seconds more to answer. The same goes for Walk, Get and Reissue.
func (c *Client) Browse(ctx context.Context, box Box) (Listing, error) {
	var parcels []*parcel
	listing, err := c.browse(ctx, box, func(p *parcel) { parcels = append(parcels, p) })
	if err != nil {
		return Listing{}, err
	}
	(&callerCheck{Client: c}).decide(ctx, parcels...)
	for _, p := range parcels {
		listing.Letters = append(listing.Letters, p.Letter)
	}
	return listing, nil
}

// browse returns a listing that lacks the letters, which it gives to found.
func (c *Client) browse(ctx context.Context, box Box, found func(*parcel)) (Listing, error) {
	deadline := time.Now().Add(c.patience)
	look, err := c.startLook(box)
	if err != nil {
		return Listing{}, err
	}
	listing, seen := Listing{Letters: []Letter{}, Partial: true}, 0
	var enough <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return Listing{}, ctx.Err()
		case <-enough:
			return listing, nil
		case batch, more := <-look.batches:
			if !more {
				return look.finish(listing, seen)
			}
			// Bodies can be made to take long to decode.
			tooLong := time.Now().Add(max(time.Until(deadline), c.patience/4))
			for _, m := range batch {
				found(label(box, m).open(box).closed())
				seen++
				listing.Total, listing.Partial = look.total, seen < look.total
				if time.Now().After(tooLong) {
					return listing, nil
				}
			}
			if seen >= screenful {
				enough = time.After(time.Until(deadline))
			}
		}
	}
}

// A look runs to its end whoever still waits for it, since one that is cut short
// would reorder the queue.
type look struct {
	batches chan []driver.Message
	total   int   // set before the first batch
	err     error // set before batches closes
}

func (c *Client) startLook(box Box) (*look, error) {
	l := &look{batches: make(chan []driver.Message, lookCount)}
	return l, c.spawn(func() {
		defer close(l.batches)
		l.err = c.read(c.life, box, c.patience, func(ctx context.Context, p *pass) error {
			l.total = p.Len()
			return p.each(ctx, always, func(batch []driver.Message) error {
				l.batches <- batch
				return nil
			})
		})
	})
}

func (l *look) finish(listing Listing, seen int) (Listing, error) {
	if errors.Is(l.err, ErrBusy) {
		listing.Busy = true
		return listing, nil
	}
	listing.Total, listing.Partial = l.total, seen < l.total
	return listing, l.err
}

// Walk shows visit every letter in a box, however long that takes, and leaves them
// there. Nobody else can see them meanwhile, so visit should be quick. It also gets
// the number of letters in the box.
func (c *Client) Walk(ctx context.Context, box Box, visit func(letter Letter, total int)) error {
	callers := &callerCheck{Client: c}
	return c.read(ctx, box, longestWait, func(ctx context.Context, p *pass) error {
		err := p.each(ctx, never, func(batch []driver.Message) error {
			parcels := make([]*parcel, len(batch))
			for i, m := range batch {
				parcels[i] = label(box, m).open(box).closed()
			}
			callers.decide(ctx, parcels...)
			for _, each := range parcels {
				visit(each.Letter, p.Len())
			}
			return nil
		})
		if err == nil {
			err = p.shortfall()
		}
		return err
	})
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
	var m driver.Message
	found := false
	err := c.read(ctx, box, longestWait, func(ctx context.Context, p *pass) error {
		err := p.each(ctx, func() bool { return found }, func(batch []driver.Message) error {
			for _, each := range batch {
				if !found && (each.ID == id || letterID(each) == id || traceID(each) == id) {
					m, found = each, true
				}
			}
			progress(p.examined, p.Len())
			return nil
		})
		if err == nil && !found {
			err = cmp.Or(p.shortfall(), fmt.Errorf("letter %q %w", flow.Cut(id, flow.MaxEndpointID), ErrNotFound))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	p := label(box, m).open(box)
	(&callerCheck{Client: c}).decide(ctx, p)
	return p.detail(), nil
}
