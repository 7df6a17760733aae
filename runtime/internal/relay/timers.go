package relay

import (
	"context"
	"encoding/binary"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// commitLag is how long after its id was made an outbox row may still be committed.
const commitLag = 5 * time.Minute

// DescribeTimer returns how a message that is held back is listed for operators. It returns
// nil for one that belongs to a wait, since that wait is listed.
func DescribeTimer(prefix string, m driver.Message, e *flow.Envelope, since time.Time) *driver.WaitInfo {
	if e == nil || e.IsForWait() || m.Headers[flow.HeaderKey] != "" {
		return nil
	}
	// The retry of an event is for a subscriber, which only its queue names.
	stage := strings.TrimSuffix(m.To.Name, flow.ExpressQueue(""))
	info := &driver.WaitInfo{Stage: prefix + stage, Activity: string(flow.Sleeping), Key: e.Key, TraceID: e.Flow.TraceID, Since: since}
	if e.Turn != nil { // The request has yet to start its flow.
		info.Key = e.Turn.Key
	}
	if flow.CheckKey(info.Key) != nil { // A foreign message may hold anything.
		info.Key = ""
	}
	if m.Headers[flow.HeaderAttempts] != "" {
		info.Activity = string(flow.Retrying)
	}
	return info
}

// TendTimers keeps the list of timers in step with the outbox, from now until Stop. It drops
// those that are due, and adds those that an older build has set.
func (o *Outbox) TendTimers() {
	var after uuid.UUID // Only the first pass looks at every row.
	var began time.Time
	o.pruneUntilStop(func() (more bool, err error) {
		if began.IsZero() {
			began = time.Now() // Ids come from the real clock.
		}
		var next uuid.UUID
		err = o.Database.Use(o.running, func(ctx context.Context) (err error) {
			now := o.Clock.Now()
			if more, err = o.Store.PruneTimers(ctx, o.Prefix, now); err == nil && !more {
				next, err = o.Store.AdoptTimers(ctx, o.Prefix, after, now.Add(Grace), o.describeStored)
			}
			return err
		})
		switch {
		case err != nil || more:
		case next != uuid.Nil:
			after, more = next, true
		default:
			after, began = firstIDAt(began.Add(-commitLag)), time.Time{}
		}
		return more, err
	})
}

// describeStored leaves out dead letters, and messages that are no flow's.
func (o *Outbox) describeStored(m driver.Message) *driver.WaitInfo {
	e, err := flow.Decode(m.Body)
	if err != nil || m.IsPlain() || m.Headers[flow.HeaderReason] != "" {
		return nil
	}
	return DescribeTimer(o.Prefix, m, e, time.UnixMilli(e.SentAt))
}

// firstIDAt returns an id that sorts before each UUIDv7 made from t on.
func firstIDAt(t time.Time) (id uuid.UUID) {
	binary.BigEndian.PutUint64(id[:], uint64(t.UnixMilli())<<16)
	return id
}
