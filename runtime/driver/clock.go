package driver

import "time"

// A Clock tells a node the time for its timers, timeouts, schedules and times to
// live. Time limits and waits for servers always go by real time.
type Clock interface {
	Now() time.Time

	// At calls f once the time is t or later, unless cancel is called first. It
	// does not call f before it returns, and f may block.
	At(t time.Time, f func()) (cancel func())
}
