package mats

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

// publish sends a message that belongs to no transaction, and waits for the broker to
// confirm it.
func (n *Node) publish(ctx context.Context, out outbound) error {
	ctx, cancel := outage.Until(ctx, n.serving)
	defer cancel()
	var err error
	if len(out.blobs) > 0 {
		err = n.publishWithBlobs(ctx, out)
	} else {
		err = n.relay.Send(ctx, out.Message)
	}
	if err != nil && n.serving.Err() != nil {
		return fmt.Errorf("%w: it stopped before the broker confirmed the message", ErrNotRunning)
	}
	return err
}

// publishWithBlobs waits for the broker before it tries. Once an attempt has failed without
// an answer, the message may have arrived, and its blobs have to stay.
func (n *Node) publishWithBlobs(ctx context.Context, out outbound) error {
	err := n.conn.Declare(ctx, []driver.Queue{out.To}, nil)
	if err == nil {
		err = cmp.Or(n.keeper.Keep(ctx, out.blobs), ctx.Err())
	}
	if err == nil {
		if err = relay.Publish(ctx, n.conn, out.Message); err == nil {
			return nil
		}
		if !errors.Is(err, driver.ErrRefused) {
			return n.relay.Send(ctx, out.Message)
		}
	}
	n.discard(out)
	return err
}
