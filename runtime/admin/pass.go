package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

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
// RabbitMQ puts letters that were held behind those that were given back earlier.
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

// scan is a pass that calls use with batch after batch, until enough says so, or else has
// seen every letter. It returns how many the box had.
func (c *Client) scan(ctx context.Context, box Box, enough func() bool, use batchFunc) (total int, err error) {
	err = c.read(ctx, box, longestWait, func(p *pass) error {
		total = p.Len()
		err := p.each(enough, use)
		if err == nil && !enough() && p.examined < total {
			return fmt.Errorf("someone else took %d of the %d letters meanwhile; try again", total-p.examined, total)
		}
		return err
	})
	return total, err
}

// read calls use with a pass through the box, waiting up to wait for its turn.
func (c *Client) read(ctx context.Context, box Box, wait time.Duration, use func(*pass) error) error {
	if err := box.check(); err != nil {
		return err
	}
	return c.readQueue(ctx, box.queue(), wait, use)
}

func (c *Client) readQueue(ctx context.Context, queue string, wait time.Duration, use func(*pass) error) error {
	if err := cmp.Or(ctx.Err(), context.Cause(c.life)); err != nil {
		return err
	}
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	lingering, stop := linger(ctx, c.grace)
	defer stop()
	reader, err := c.open(ctx, lingering, queue, time.Now().Add(wait))
	if err == nil {
		err = use(&pass{Reader: reader, ctx: ctx, lingering: lingering})
		err = cmp.Or(err, reader.Close(lingering))
	}
	if err != nil && !errors.Is(err, ErrBusy) {
		return fmt.Errorf("%s%s: %w", c.prefix, queue, err)
	}
	return err
}

func (c *Client) open(ctx, lingering context.Context, queue string, deadline time.Time) (driver.Reader, error) {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		reader, err := c.admin.Open(lingering, queue)
		if !errors.Is(err, ErrBusy) || time.Now().After(deadline) {
			return reader, err
		}
		select {
		case <-time.After(min(pause/2+rand.N(pause), time.Until(deadline))): // two who met do not meet again
		case <-ctx.Done():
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
