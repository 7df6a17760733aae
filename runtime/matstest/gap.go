package matstest

import (
	"errors"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
)

// Gap tells every listener of a topic that it may have missed events, as after a
// reconnect, and settles. See [mats.OnGap]. It ends the test if there is no listener.
func Gap[Event any](f *Fabric, topic mats.Topic[Event]) {
	f.t.Helper()
	f.Settle()
	// An event that has expired is a gap, and Settle waits for it as for any other.
	id := idOf(f, topic)
	expired, err := flow.Start(flow.Initiation{Flow: flow.Identity{ID: uuid.New()}, To: id, Event: true, Data: []byte("null"), TimeToLive: 1}, f.Now().UnixMilli()-1)
	f.check(err)
	body, err := flow.Encode(expired.Envelope)
	f.check(err)
	listeners := 0
	f.broker.update(func() {
		for _, q := range f.broker.topics[id] {
			if q.Kind == driver.Private {
				listeners++
				err = errors.Join(err, f.broker.enqueue(driver.Message{To: q, Body: body}))
			}
		}
	})
	f.check(err)
	if listeners == 0 {
		f.t.Fatalf("matstest: Gap: nobody listens to %s", id)
	}
	f.Settle()
}
