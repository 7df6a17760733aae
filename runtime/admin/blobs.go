package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

const (
	keysPerMessage = 1000
	// releaseTime is for the broker to take one message of keys.
	releaseTime = 30 * time.Second
)

// blobKeys are those of messages that have been removed from the broker.
type blobKeys map[string]bool

func (k blobKeys) add(m driver.Message) {
	for _, key := range blobsOf(m) {
		k[key] = true
	}
}

func (k blobKeys) spare(m driver.Message) {
	for _, key := range blobsOf(m) {
		delete(k, key)
	}
}

func blobsOf(m driver.Message) []string {
	e, err := flow.Decode(m.Body)
	if err != nil {
		return nil
	}
	return flow.BlobKeys(e.Attachments)
}

// releaseBlobs hands the keys to the nodes, which have the blob store. It spares
// those that a letter of the endpoint still needs: a copy of one that was removed, or
// one whose removal got lost. It goes on for a while after ctx has ended, since
// nobody else knows the keys any more.
func (c *Client) releaseBlobs(ctx context.Context, endpoint string, keys blobKeys) error {
	if len(keys) == 0 {
		return nil
	}
	ctx, stop := graceful(ctx, c.grace)
	defer stop()
	err := c.spareBlobsInUse(ctx, endpoint, keys)
	for some := range slices.Chunk(slices.Sorted(maps.Keys(keys)), keysPerMessage) {
		if err == nil {
			err = c.publishKeys(ctx, some)
		}
		if err != nil {
			c.logger.Warn("cannot release blobs; they will stay", "endpoint", endpoint, "blobs", some)
		}
	}
	if err != nil {
		return fmt.Errorf("the messages are gone, but their blobs stay in the blob store, and the log has the keys: %w", err)
	}
	return nil
}

func (c *Client) spareBlobsInUse(ctx context.Context, endpoint string, keys blobKeys) error {
	for _, box := range boxesOf(endpoint) {
		err := c.read(ctx, box, longestWait, func(ctx context.Context, p *pass) error {
			err := p.each(ctx, never, func(batch []driver.Message) error {
				for _, m := range batch {
					keys.spare(m)
				}
				return nil
			})
			if err == nil {
				err = p.shortfall()
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) publishKeys(ctx context.Context, keys []string) error {
	ctx, stop := outage.Until(ctx, c.life)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, releaseTime)
	defer cancel()
	return relay.Publish(ctx, c.conn, driver.Message{To: driver.Queue{Name: flow.ReleasedBlobsQueue}, Body: flow.EncodeReleasedBlobs(keys)})
}
