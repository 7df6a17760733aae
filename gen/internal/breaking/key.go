package breaking

import (
	"slices"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/lock"
	"github.com/matsgen/matsgen/gen/internal/model"
)

var (
	keyAdded = rule{"key-added",
		"Flows that began without the key cannot be found or cancelled, and a new request runs beside them. Requests whose key is empty are refused, and those of senders not yet upgraded take turns in the order in which they arrive.",
		"Check that the host has a database and that every sender fills in the field. Acknowledge it, upgrade the host and then the senders, and rely on the key once the older flows have finished. Otherwise use a new id."}
	keyRemoved = rule{"key-removed",
		"Live flows can no longer be found or cancelled, new requests run beside them and overtake those that wait, and senders lose the order that they rely on.",
		newID}
	keyChanged = rule{"key-changed",
		"Live flows stay under their old keys, so Status and Cancel miss them and a new request runs beside them. Senders not yet upgraded order their requests by the old key, while the receiver goes by the new one.",
		newID}
	uniqueAdded = rule{"unique-added",
		"A request whose key is live no longer waits its turn, even if it is in the queue already. Its caller gets mats.CodeBusy, and after a plain Send it is only logged.",
		"First make every caller handle mats.CodeBusy, and let the requests that wait finish. Then acknowledge it. Otherwise use a new id."}
	uniqueRemoved = rule{"unique-removed",
		"A request whose key is live is no longer refused, but runs after that flow, so a repeat that callers count on being refused takes effect.",
		"First make the handler or the callers cope with repeats, and then acknowledge it. Otherwise use a new id."}
)

// keys compares the keys of an endpoint.
func (c *comparison) keys(before, after *model.Endpoint) {
	id, old, now := before.ID, before.Key, after.Key
	switch {
	case old == nil && now == nil:
	case old == nil:
		c.add(keyAdded, now.Pos, id+"/key", "%s gained the key %q", id, now.Name)
	case now == nil:
		c.add(keyRemoved, after.Pos, id+"/key", "%s lost its key %q", id, old.Name)
	default:
		if !sameField(old.Name, now.Name, after.Request.Shape) {
			c.add(keyChanged, now.Pos, id+"/key", "the key of %s changed from %q to %q", id, old.Name, now.Name)
		} else if old.IsString() != now.IsString() {
			c.add(keyChanged, now.Pos, id+"/key", "the key %q of %s changed from %s to %s", old.Name, id, lock.KeyKind(old), lock.KeyKind(now))
		}
		if now.Unique && !old.Unique {
			c.add(uniqueAdded, now.Pos, id+"/unique", "the key of %s became unique", id)
		} else if old.Unique && !now.Unique {
			c.add(uniqueRemoved, now.Pos, id+"/unique", "the key of %s is no longer unique", id)
		}
	}
}

// sameField reports whether today's request decodes the old name into the field with
// the new one. Decoding ignores case, unless another field has the very name.
func sameField(old, now string, request *model.Shape) bool {
	return old == now || strings.EqualFold(old, now) && !slices.ContainsFunc(request.Fields, func(f model.Field) bool { return f.Name == old })
}
