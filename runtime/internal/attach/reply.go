package attach

import (
	"slices"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// A Reply is a message to a wait. Its blobs can outlast its commit, and a callee that
// keeps no record may repeat it with others, so the commit records which are kept.
type Reply struct {
	*flow.Envelope
	// Kept stay with the wait, or with the dead letter that takes its place.
	Kept []flow.Attachment
}

// spare returns the blobs of a reply that ends a gather which holds another copy's.
func (r Reply) spare(consumed []flow.Attachment) []string {
	own := flow.BlobKeys(r.Attachments)
	if len(own) == 0 {
		return nil
	}
	used := flow.BlobKeys(slices.Concat(r.Kept, consumed))
	return slices.DeleteFunc(own, func(key string) bool { return slices.Contains(used, key) })
}

// keptKey differs from reply to reply, since a key that is in the inbox already would
// make a commit pass for a repeat.
func (k *Keeper) keptKey(reply uuid.UUID, blob string) driver.InboxKey {
	return driver.InboxKey{Stage: k.Prefix + "~kept", MessageID: uuid.NewSHA1(reply, []byte(blob))}
}

// anyBlob is on record for each reply whose kept blobs are. The first release recorded none.
const anyBlob = ""

func (k *Keeper) keptKeys(reply Reply) (keys []driver.InboxKey) {
	if len(flow.BlobKeys(reply.Attachments)) == 0 {
		return nil
	}
	blobs := append(flow.BlobKeys(reply.Kept), anyBlob)
	slices.Sort(blobs)
	for _, blob := range slices.Compact(blobs) {
		keys = append(keys, k.keptKey(reply.ID, blob))
	}
	return keys
}

func (k *Keeper) mayBeKept(reply uuid.UUID, blob string) bool {
	return !k.seen(k.keptKey(reply, anyBlob), false) || k.seen(k.keptKey(reply, blob), true)
}
