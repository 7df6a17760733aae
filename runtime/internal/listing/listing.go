// Package listing reads what waits in one database, in the form that operators get it.
package listing

import (
	"context"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// maxReads bounds the reads for one page, most of whose rows may be another fabric's.
const maxReads = 10

// readPage returns the parked flows that a query selects, and after the last of those its timers.
func readPage(ctx context.Context, store driver.Waiting, prefix string, query control.Query, now time.Time) (control.Page, error) {
	page, limit := control.Page{Next: query.After}, min(max(query.Limit, 1), driver.MaxPage)
	for range maxReads {
		timers := page.Next.Timer
		rest := driver.WaitQuery{
			Prefix: prefix, Endpoint: query.Endpoint, Key: query.Key, TraceID: query.TraceID,
			After: driver.Cursor{Millis: page.Next.Millis, ID: page.Next.ID}, Limit: max(1, limit-len(page.Entries)),
		}
		var read driver.WaitPage
		var err error
		if timers {
			read, err = store.ListTimers(ctx, rest, now)
		} else {
			read, err = store.ListWaits(ctx, rest)
		}
		if err != nil {
			return control.Page{}, err
		}
		for _, row := range read.Entries {
			if entry := newEntry(prefix, row, timers); isStage(entry.Stage) {
				page.Entries = append(page.Entries, entry)
			}
		}
		if read.Next == (driver.Cursor{}) {
			// A full page goes on to the timers too, so that it is the last if there are none.
			if page.Next = (control.Place{Timer: !timers}); timers {
				break
			}
		} else if page.Next.Millis, page.Next.ID = read.Next.Millis, read.Next.ID; len(page.Entries) >= limit {
			break
		}
	}
	return page, nil
}

// isStage is false for what a longer prefix leaves of another fabric's stage, such as "eu.Order.place".
func isStage(id string) bool {
	role, _, _ := flow.ParseQueue(id)
	return role == flow.RoleOrdinary
}

func newEntry(prefix string, row driver.WaitEntry, timer bool) control.Entry {
	entry := describe(prefix, row.WaitInfo)
	if entry.Place = (control.Place{Timer: timer, ID: row.ID}); timer {
		entry.Place.Millis = row.Due.UnixMilli()
	} else if !row.Since.IsZero() {
		entry.Place.Millis = row.Since.UnixMilli()
	} else if parked, err := flow.Decode(row.Body); err == nil { // The first release parked it.
		entry.Since, entry.TraceID = time.UnixMilli(parked.SentAt), flow.Searchable(parked.Flow.TraceID, flow.MaxTraceID)
		if entry.Activity == "" && flow.IsAwait(row.ID, parked) {
			entry.Activity = flow.Awaiting
		} else if entry.Activity == "" {
			entry.Activity = flow.Calling
		}
	}
	return entry
}

// describe returns what is known of a wait, without its place.
func describe(prefix string, info driver.WaitInfo) control.Entry {
	return control.Entry{
		Stage: flow.QueueOwner(strings.TrimPrefix(info.Stage, prefix)), Activity: flow.Activity(info.Activity),
		Key: info.Key, AwaitKey: info.AwaitKey, TraceID: info.TraceID, Since: info.Since, Due: info.Due,
	}
}
