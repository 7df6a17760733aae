package relay

import (
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

func TestTimersOfAnOlderBuildAreListedUntilTheyAreDue(t *testing.T) {
	withOutbox(t, func(r *rig) {
		set := func(traceID string, ret flow.Return, headers map[string]string) {
			e := &flow.Envelope{Version: flow.Version, ID: uuid.New(), To: "A.a"}
			e.Turn = &flow.Turn{Key: "k"}
			e.Flow.ID, e.Flow.TraceID, e.Return, e.Data = e.ID, traceID, ret, []byte("1")
			body, err := flow.Encode(e)
			r.check(err)
			id := firstIDAt(time.Now())
			copy(id[8:], e.ID[:])
			row := driver.OutboxRow{ID: id, Fabric: "p.", Due: time.Now().Add(time.Hour), Message: driver.Message{To: driver.Queue{Name: e.To}, Headers: headers, Body: body}}
			r.check(r.store.Begin(time.Time{}).Commit(r.Context(), driver.Changes{Outbox: []driver.OutboxRow{row}}, false))
		}
		wantAfter := func(d time.Duration, want ...string) {
			r.Helper()
			r.pass(d)
			page, err := r.store.ListTimers(r.Context(), driver.WaitQuery{Prefix: "p.", Endpoint: "A.a", Key: "k"}, time.UnixMilli(0))
			r.check(err)
			var got []string
			for _, entry := range page.Entries {
				got = append(got, entry.TraceID+" "+entry.Activity)
			}
			if !slices.Equal(got, want) {
				r.Fatalf("%q are listed, want %q", got, want)
			}
		}
		set("first", flow.Return{}, nil)
		set("for a wait", flow.Return{Wait: uuid.New()}, nil)
		set("dead", flow.Return{}, map[string]string{flow.HeaderReason: "error"})
		r.commit(1, to("A.a"), time.Hour) // It is no flow's.
		r.pass(2 * commitLag)
		r.outbox.TendTimers()
		wantAfter(2*pruneInterval, "first sleeping")
		set("second", flow.Return{}, map[string]string{flow.HeaderAttempts: "1"})
		wantAfter(2*pruneInterval, "first sleeping", "second retrying")
		wantAfter(2 * time.Hour)
		var left int
		if r.check(r.store.DB().Get(&left, "SELECT count(*) FROM mats_timers")); left != 0 {
			r.Errorf("%d listings are left", left)
		}
	})
}
