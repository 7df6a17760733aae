package driver

import "context"

// Markers let a node tell whether it has reached the same broker as another. They
// hold no messages, and last as long as the broker's durable queues do. The
// methods wait out an outage until ctx ends.
type Markers interface {
	// Mark sets the marker of that name, which has up to 32 letters and digits.
	Mark(ctx context.Context, name string) error
	// Marked reports whether a Conn with the same prefix has set it.
	Marked(ctx context.Context, name string) (bool, error)
	// Namespace names, for people too, the part of the broker that the Conn uses. It
	// does not depend on the address by which the broker is reached.
	Namespace() string
}
