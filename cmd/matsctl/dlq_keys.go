package main

import (
	"context"
	"fmt"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/printable"
)

// readKeys finds out what waits behind letters. They are worth showing even if that fails.
func (s *session) readKeys(ctx context.Context, endpoint string, letters []admin.Letter) {
	if err := s.client.ReadKeys(ctx, endpoint, letters); err != nil {
		s.logger().Warn("cannot tell how many requests wait behind the keys", "error", err)
	}
}

// describeKey is for a letter that has a key.
func describeKey(l admin.Letter, width int) string {
	key := brief(printable.Key(l.Key), width)
	if l.KeyedCaller != nil {
		key += " of " + brief(l.KeyedCaller.Endpoint, width)
	}
	switch {
	case l.KeyState == nil:
		return key
	case l.KeyState.Held:
		return fmt.Sprintf("%s, with %s behind it", key, plural(l.KeyState.Queued, "request"))
	case l.KeyedCaller != nil:
		return key + "; its caller has ended or gone on, but a reissue would still run the stage"
	default:
		return key + ", no longer held"
	}
}

// errorAndKey says on one line why a letter died, and what its key holds up.
func errorAndKey(l admin.Letter) string {
	if l.Key == "" {
		return brief(l.Error, 100)
	}
	return brief(l.Error, 100) + " (key " + describeKey(l, 40) + ")"
}

// hasEnded reports whether the letter is known to be all that is left of a keyed flow.
func hasEnded(l admin.Letter) bool {
	return l.KeyedCaller == nil && l.KeyState != nil && !l.KeyState.Held
}

const endedText = "its flow has been cancelled or has gone on, so a reissue would run no stage; delete it"
