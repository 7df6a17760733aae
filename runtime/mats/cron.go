package mats

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// cronTimes are the times that a cron expression names in a zone.
type cronTimes struct {
	spec *cron.SpecSchedule
	zone *time.Location
}

func parseCron(expression, zone string) (cronTimes, error) {
	location, err := time.LoadLocation(zone)
	if err != nil || zone == "" || zone == "Local" { // replicas could disagree on those two
		return cronTimes{}, fmt.Errorf(`the time zone %q is not known; name one such as "Europe/Oslo" or "UTC", and import time/tzdata if the system has no zones`, zone)
	}
	if expression = strings.TrimSpace(expression); strings.Contains(expression, "TZ=") {
		return cronTimes{}, errors.New("give the time zone as its own argument, not in the expression")
	}
	fields := cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor
	parsed, err := cron.NewParser(fields).Parse(expression)
	if err != nil {
		return cronTimes{}, fmt.Errorf("the cron expression %q: %w", expression, err)
	}
	spec, fixed := parsed.(*cron.SpecSchedule)
	if !fixed {
		return cronTimes{}, fmt.Errorf(`%q counts from each replica's own start; name the times, as in "*/5 * * * *"`, expression)
	}
	times := cronTimes{spec, location}
	if times.next(time.Now()).IsZero() {
		return cronTimes{}, fmt.Errorf("the cron expression %q names no time in the next five years", expression)
	}
	return times, nil
}

// next returns the first time after the given one, or the zero time.
func (c cronTimes) next(after time.Time) time.Time {
	const everyHour = 1<<24 - 1
	if c.spec.Hour&everyHour == everyHour {
		return c.nextInRealTime(after)
	}
	// The library would tick twice or not at all when the clocks change, so it is
	// given a wall clock that never does, from before any such change.
	for wall := wallClock(after.Add(-3 * time.Hour).In(c.zone)); ; {
		if wall = c.spec.Next(wall); wall.IsZero() {
			return wall
		}
		t := time.Date(wall.Year(), wall.Month(), wall.Day(), wall.Hour(), wall.Minute(), wall.Second(), 0, c.zone)
		start, end := t.ZoneBounds()
		if shown := wallClock(t); shown.After(wall) {
			t = start
		} else if shown.Before(wall) {
			t = end
		}
		if t.After(after) {
			return t
		}
	}
}

// nextInRealTime searches one offset from UTC at a time, since the library skips a
// day whose midnight does not exist.
func (c cronTimes) nextInRealTime(after time.Time) time.Time {
	for from := after.Truncate(time.Second).Add(time.Second); ; {
		name, offset := from.In(c.zone).Zone()
		t := c.spec.Next(from.Add(-time.Second).In(time.FixedZone(name, offset)))
		if _, from = from.In(c.zone).ZoneBounds(); from.IsZero() || t.Before(from) {
			return t.In(c.zone)
		}
	}
}

// wallClock returns the time in UTC that reads the same as t.
func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}
