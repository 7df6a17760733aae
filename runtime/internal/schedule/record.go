package schedule

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// A record is what the replicas that share an expression agree on.
type record struct {
	// Due is the first tick that has been neither taken nor skipped.
	Due time.Time `json:"due"`
	// Sending is a tick that a replica has taken, and that the broker may not have yet.
	Sending time.Time `json:"sending,omitzero"`
	// At is when a replica with this expression last started or took a tick.
	At time.Time `json:"at"`

	// stored is the text that it was read from, and is empty if there was none.
	stored string
}

// errOvertaken says that another replica changed a record first.
var errOvertaken = errors.New("the schedule's record has changed")

// namePrefix is that of the records of all the schedule's expressions.
func (s *scheduler) namePrefix() string { return "schedule " + s.ID + " " }

func (s *scheduler) name() string { return s.namePrefix() + s.Times.id() }

// read returns the schedule's records by name.
func (s *scheduler) read(ctx context.Context) (map[string]record, error) {
	ctx, cancel := driver.WithTimeLimit(ctx, outage.StoreTimeout)
	defer cancel()
	settings, err := s.Settings.Settings(ctx, s.Prefix, s.namePrefix())
	records := make(map[string]record, len(settings))
	for name, text := range settings {
		r := record{stored: text}
		_ = json.Unmarshal([]byte(text), &r) // a garbled one lacks Due, and is written anew
		records[name] = r
	}
	return records, s.Database.Report(err)
}

// write replaces the record that r was read from.
func (s *scheduler) write(ctx context.Context, r *record) error {
	text, err := json.Marshal(r)
	if err == nil {
		err = s.swap(ctx, s.name(), r.stored, string(text))
	}
	r.stored = string(text)
	return err
}

func (s *scheduler) swap(ctx context.Context, name, from, to string) error {
	ctx, cancel := driver.WithTimeLimit(ctx, outage.StoreTimeout)
	defer cancel()
	swapped, err := s.Settings.SwapSetting(ctx, s.Prefix, name, from, to)
	if s.Database.ReportWrite(err) == nil && !swapped {
		return errOvertaken
	}
	return err
}

// firstDue returns the tick that a starting replica is to begin with. It is in the past
// if one was missed. latest is the record of the other expression that ran last, if any.
func firstDue(times Times, own, latest record, now time.Time) time.Time {
	switch {
	case !own.Due.IsZero() && !latest.At.After(own.Due.Add(lateness)):
		return own.Due
	case !latest.Due.IsZero() && latest.Due.Before(now) && times.Includes(latest.Due):
		return latest.Due
	}
	// The expression is new, or its ticks have fallen while another was in use.
	return times.Next(now)
}
