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

func (k blobKeys) add(messages ...driver.Message) {
	for _, key := range blobsOf(messages) {
		k[key] = true
	}
}

func (k blobKeys) spare(messages ...driver.Message) {
	for _, key := range blobsOf(messages) {
		delete(k, key)
	}
}

func blobsOf(messages []driver.Message) (keys []string) {
	for _, m := range messages {
		if e, err := envelopeOf(m); err == nil {
			keys = append(keys, flow.BlobKeys(e.Attachments)...)
		}
	}
	return keys
}

// releaseBlobs hands the keys to the nodes, which have the blob store. It spares
// those that a letter of the endpoint still needs: a copy of one that was removed, or
// one whose removal got lost. It goes on for a while after ctx has ended, since
// nobody else knows the keys any more.
func (c *Client) releaseBlobs(ctx context.Context, endpoint string, keys blobKeys) error {
	if len(keys) == 0 {
		return nil
	}
	ctx, stop := linger(ctx, c.grace)
	defer stop()
	var err error
	for _, box := range boxesOf(endpoint) {
		if err == nil {
			// Taking a turn waits out an action that is moving letters between the boxes.
			_, err = c.scan(ctx, c.admin.Open, box, never, func(_ *pass, batch []driver.Message) error {
				keys.spare(batch...)
				return nil
			})
		}
	}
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

func (c *Client) publishKeys(ctx context.Context, keys []string) error {
	ctx, stop := outage.Until(ctx, c.life)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, releaseTime)
	defer cancel()
	return relay.Publish(ctx, c.conn, driver.Message{To: driver.Queue{Name: flow.ReleasedBlobsQueue}, Body: flow.EncodeReleasedBlobs(keys)})
}
