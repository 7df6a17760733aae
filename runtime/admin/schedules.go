package admin

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// A Schedule is one that running replicas host. While they disagree on its expression or its
// zone, it is listed once for each.
type Schedule struct {
	ID         string `json:"id"`
	App        string `json:"app"`
	Expression string `json:"expression"`
	Zone       string `json:"zone"`
	// Next is the next tick.
	Next time.Time `json:"next,omitzero"`
	// Replicas counts those that host it, and Paused those of them that run no ticks for now.
	Replicas int `json:"replicas"`
	Paused   int `json:"paused,omitempty"`
}

// A ScheduleList is sorted by id. It is whole only if it has no Gaps.
type ScheduleList struct {
	Schedules []Schedule `json:"schedules"`
	Gaps      []Gap      `json:"gaps,omitempty"`
}

// Schedules asks the running replicas for theirs. It takes [Config.Patience] and a listing of the queues.
func (c *Client) Schedules(ctx context.Context) (ScheduleList, error) {
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	census, err := c.takeCensus(ctx)
	if err != nil {
		return ScheduleList{}, err
	}
	all := []Schedule{}
	for _, replica := range census.replicas {
		for _, s := range replica.Inventory.Schedules {
			i := slices.IndexFunc(all, func(o Schedule) bool {
				return o.ID == s.ID && o.App == replica.App && o.Expression == s.Expression && o.Zone == s.Zone
			})
			if i < 0 {
				i, all = len(all), append(all, Schedule{ID: s.ID, App: replica.App, Expression: s.Expression, Zone: s.Zone, Next: s.Next})
			}
			if all[i].Replicas++; s.Paused {
				all[i].Paused++
			}
		}
	}
	slices.SortFunc(all, func(a, b Schedule) int { return cmp.Or(cmp.Compare(a.ID, b.ID), a.Next.Compare(b.Next)) })
	return ScheduleList{all, census.gaps}, nil
}

// RunSchedule has one replica send a schedule an extra tick, for the present time, and returns
// the trace id of that run. It does not wait for the run. by goes to the logs, and is the flow's
// initiator. After [ErrInvalid] or [ErrNoHost], no tick was sent; after another error one may have been.
func (c *Client) RunSchedule(ctx context.Context, id, by string) (traceID string, err error) {
	if err := (Box{Endpoint: id}).check(); err != nil {
		return "", err
	}
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	r, err := c.callRoll(ctx, id)
	if err != nil {
		return "", err
	}
	for _, replica := range r.replicas {
		if slices.Contains(schedulesOf(replica.Inventory), id) {
			answer, err := c.change(ctx, replica.Replica, control.Command{Action: control.RunSchedule, Target: id, By: by})
			return answer.TraceID, err
		}
	}
	return "", r.lacking("schedule", id, r.all(schedulesOf))
}

func schedulesOf(i *control.Inventory) (ids []string) {
	for _, s := range i.Schedules {
		ids = append(ids, s.ID)
	}
	return ids
}
