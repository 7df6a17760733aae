package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/printable"
)

// A Listing is the start of a box, in the queue's order.
type Listing struct {
	Letters []Letter `json:"letters"`
	// Total counts all that are in the box, and Partial says that Letters are fewer.
	Total   int  `json:"total"`
	Partial bool `json:"partial"`
}

// Browse looks at the first 1,000 letters of a box, or at about 16 MiB of them. On a broker
// where readers take turns, it gives [ErrBusy] after waiting [Config.Patience] for its own.
func (c *Client) Browse(ctx context.Context, box Box) (Listing, error) {
	listing := Listing{Letters: []Letter{}}
	err := c.read(ctx, c.admin.Browse, box, c.patience, func(p *pass) error {
		err := p.each(always, c.visiting(box, func(l Letter, _ int) { listing.Letters = append(listing.Letters, l) }))
		listing.Total = p.Len()
		return err
	})
	listing.Partial = len(listing.Letters) < listing.Total
	return listing, err
}

// Walk shows visit every letter in a box, however long that takes, and leaves them
// there. Others may have to wait meanwhile, so visit should be quick. It also gets
// the number of letters in the box. A box that does not exist is empty.
//
// Letters that a Call may still wait for are checked with its process, which has 3
// seconds to answer. The same goes for Browse, Get and Reissue.
func (c *Client) Walk(ctx context.Context, box Box, visit func(letter Letter, total int)) error {
	_, err := c.scan(ctx, c.admin.Browse, box, never, c.visiting(box, visit))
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
	_, err := c.scan(ctx, c.admin.Browse, box, func() bool { return found != nil }, func(p *pass, batch []driver.Message) error {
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

const (
	// A look covers this many letters, or ends with the batch that passes these bytes.
	lookCount = 1000
	lookBytes = 16 << 20
	// batchSize also bounds how many letters a killed action leaves in two places.
	batchSize = 1000
	// longestWait is for someone else to finish with a box.
	longestWait = time.Minute
	// defaultGrace is for ending in good order once the caller has given up.
	defaultGrace = 5 * time.Second
)

// A pass goes through a box once.
//
// A broker may put letters that were held behind those that were given back earlier.
// So every pass goes as deep as a look, however little it needs, and then the head
// of the queue keeps its order.
type pass struct {
	driver.Reader
	// ctx is the caller's. lingering ends a while later, and is for the Reader, which gives
	// letters back in any order when it is cut off.
	ctx, lingering  context.Context
	examined, bytes int
}

// A batchFunc is given the messages of a pass, batch after batch.
type batchFunc = func(*pass, []driver.Message) error

// An opener is [driver.Admin.Browse] for a pass that only looks, and otherwise [driver.Admin.Open].
type opener func(ctx context.Context, queue string) (driver.Reader, error)

// scan is a pass that calls use with batch after batch, until enough says so, or else has
// seen every letter. It returns how many the box had.
func (c *Client) scan(ctx context.Context, open opener, box Box, enough func() bool, use batchFunc) (total int, err error) {
	err = c.read(ctx, open, box, longestWait, func(p *pass) error {
		err := p.each(enough, use)
		if total = p.Len(); err == nil && !enough() && p.examined < total {
			return fmt.Errorf("someone else took %d of the %d letters meanwhile; try again", total-p.examined, total)
		}
		return err
	})
	return total, err
}

// read calls use with a pass through the box, waiting up to wait for its turn.
func (c *Client) read(ctx context.Context, open opener, box Box, wait time.Duration, use func(*pass) error) error {
	if err := box.check(); err != nil {
		return err
	}
	return c.readQueue(ctx, open, box.queue(), wait, use)
}

func (c *Client) readQueue(ctx context.Context, open opener, queue string, wait time.Duration, use func(*pass) error) error {
	if err := cmp.Or(ctx.Err(), context.Cause(c.life)); err != nil {
		return err
	}
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	lingering, stop := linger(ctx, c.grace)
	defer stop()
	reader, err := open.inTurn(ctx, lingering, queue, time.Now().Add(wait))
	if err == nil {
		err = use(&pass{Reader: reader, ctx: ctx, lingering: lingering})
		err = cmp.Or(err, reader.Close(lingering))
	}
	if err != nil && !errors.Is(err, ErrBusy) {
		return fmt.Errorf("%s%s: %w", c.prefix, queue, err)
	}
	return err
}

func (open opener) inTurn(ctx, lingering context.Context, queue string, deadline time.Time) (driver.Reader, error) {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		reader, err := open(lingering, queue)
		if !errors.Is(err, ErrBusy) || time.Now().After(deadline) {
			return reader, err
		}
		if !outage.Sleep(ctx, min(pause/2+rand.N(pause), time.Until(deadline))) { // two who met do not meet again
			return nil, errors.Join(ctx.Err(), err)
		}
	}
}

// linger returns a context that ends some time after ctx.
func linger(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, func() { cancel(ctx.Err()) }) })
	return later, func() {
		stop()
		cancel(nil)
	}
}

// looked reports whether the pass has gone as deep as a look.
func (p *pass) looked() bool { return p.examined >= lookCount || p.bytes >= lookBytes }

// each calls use with batch after batch, until the end, or until a look's depth is
// covered and enough says so. Once use has failed or p.ctx has ended, it only covers
// that depth.
func (p *pass) each(enough func() bool, use batchFunc) (err error) {
	for !p.looked() || err == nil && !enough() {
		limit := batchSize
		if !p.looked() {
			limit = lookCount - p.examined
		}
		batch, failed := p.Next(p.lingering, limit)
		if failed != nil || len(batch) == 0 {
			return cmp.Or(err, failed)
		}
		for _, m := range batch {
			p.examined++
			p.bytes += m.Size()
		}
		if err = cmp.Or(err, p.ctx.Err()); err == nil {
			err = use(p, batch)
		}
	}
	return err
}

func always() bool { return true }
func never() bool  { return false }
