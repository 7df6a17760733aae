package mats

import (
	"context"

	"github.com/matsgen/matsgen/runtime/internal/engine"
)

// A ListenOption adjusts a listener.
type ListenOption interface {
	engine.ListenOption
}

// OnGap has a listener call handle whenever it may have missed an event. The call
// comes between events, on the same goroutine, and only once the listener is
// receiving again, so a cache that empties itself there is right from then on.
// Without this option, a gap is logged as a warning.
func OnGap(handle func(context.Context)) ListenOption { return engine.OnGap(handle) }
