package crash

import (
	"crypto/sha256"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
)

// mostCrashes bounds the runs that are held against a message, whatever its policy.
const mostCrashes = 6

// A record is what the database knows of a message's earlier runs.
type record struct {
	// unfinished runs began and never ended.
	unfinished int
	// overruns ended after the broker had stopped waiting.
	overruns int
}

// keys name the two counts of a record. They come from the body, since the
// message's own id is not known until it has been decoded.
type keys struct{ unfinished, overruns driver.InboxKey }

func keysOf(m Message) keys {
	sum := sha256.Sum256(m.Body)
	return keys{
		unfinished: driver.InboxKey{Stage: m.Stage, MessageID: uuid.UUID(sum[:16])},
		overruns:   driver.InboxKey{Stage: m.Stage, MessageID: uuid.UUID(sum[16:])},
	}
}

func (r record) level() level { return min(level(r.unfinished), alone) }

// judge returns the runs that are held against a message if it is to be
// dead-lettered, and otherwise zero. The first run that never ended only raised
// suspicion, and at least one must have died alone.
func (r record) judge(attempts int) (crashes int, undecoded bool) {
	limit := min(max(attempts, int(alone)), mostCrashes)
	switch died := r.unfinished - 1; {
	case died >= limit:
		return died, died > limit
	case r.overruns >= limit:
		return r.overruns, false
	}
	return 0, false
}
