package tenancy

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
)

// DatabaseID returns a name that is the same for all nodes that share the rows of a
// prefix, and for no others. One of them must have joined.
func DatabaseID(ctx context.Context, store Store, prefix string) (string, error) {
	r, err := (&Tenant{Store: store, Prefix: prefix}).read(ctx)
	sum := sha256.Sum256([]byte(r.Token))
	return hex.EncodeToString(sum[:8]), err
}
