package schedule

import (
	"fmt"
	"sort"
	"time"

	"github.com/robfig/cron/v3"
)

// day is the most by which a zone has ever moved its clocks. None has changed them
// and changed them back within that time.
const day = 24 * time.Hour

// Times are the instants that a cron expression names in a zone.
//
// A reading is what the zone's clocks show, held as a time in UTC. The library only
// ever sees readings, since it ticks twice or not at all when the clocks change.
type Times struct {
	spec *cron.SpecSchedule
	zone *time.Location
}

// Zone returns the zone that the expression is read in.
func (t Times) Zone() *time.Location { return t.zone }

// id is the same for all spellings of an expression.
func (t Times) id() string {
	s := t.spec
	return fmt.Sprintf("%x.%x.%x.%x.%x.%x %s", s.Second, s.Minute, s.Hour, s.Dom, s.Month, s.Dow, t.zone)
}

// Includes reports whether an instant is one of the times.
func (t Times) Includes(instant time.Time) bool {
	return t.Next(instant.Add(-time.Second)).Equal(instant)
}

// Next returns the first of the times after the given one, in UTC.
func (t Times) Next(after time.Time) time.Time {
	after = after.Truncate(time.Second).UTC()
	const everyHour = 1<<24 - 1
	if t.spec.Hour&everyHour == everyHour {
		return t.nextInRealTime(after)
	}
	// If the clocks are about to go back, an earlier reading may be yet to tick.
	for reading := after.Add(min(t.offset(after), t.offset(after.Add(day)))); ; {
		reading = t.nextReading(reading)
		if instant := t.instantOf(reading); instant.After(after) {
			return instant
		}
	}
}

// nextInRealTime searches one offset from UTC at a time.
func (t Times) nextInRealTime(after time.Time) time.Time {
	for from := after.Add(time.Second); ; {
		offset := t.offset(from)
		next := t.nextReading(from.Add(offset - time.Second)).Add(-offset)
		change, changes := t.firstChange(from, next)
		if !changes {
			return next
		}
		from = change
	}
}

// nextReading returns the zero time only for a date that no year has.
func (t Times) nextReading(after time.Time) time.Time {
	if next := t.spec.Next(after); !next.IsZero() {
		return next
	}
	// The library gives up after five years, and leap days can be eight apart.
	return t.spec.Next(after.AddDate(5, 0, 0))
}

// instantOf returns one instant for a reading that comes twice, and the end of the gap
// for one that is left out.
func (t Times) instantOf(r time.Time) time.Time {
	instant := time.Date(r.Year(), r.Month(), r.Day(), r.Hour(), r.Minute(), r.Second(), 0, t.zone).UTC()
	gap := instant.Add(t.offset(instant)).Sub(r).Abs()
	if change, changes := t.firstChange(instant.Add(-gap), instant.Add(gap)); changes {
		return change
	}
	return instant
}

// firstChange returns when the offset first differs from that at from, if it does by
// until. Time.ZoneBounds would not do: past the end of a zone's table, it puts the
// last day of a leap year outside its own bounds.
func (t Times) firstChange(from, until time.Time) (change time.Time, changes bool) {
	offset := t.offset(from)
	for ; from.Before(until); from = from.Add(day) {
		span := min(day, until.Sub(from))
		if t.offset(from.Add(span)) != offset {
			at := func(seconds int) time.Time { return from.Add(time.Duration(seconds) * time.Second) }
			return at(sort.Search(int(span/time.Second), func(i int) bool { return t.offset(at(i)) != offset })), true
		}
	}
	return time.Time{}, false
}

func (t Times) offset(instant time.Time) time.Duration {
	_, seconds := instant.In(t.zone).Zone()
	return time.Duration(seconds) * time.Second
}
