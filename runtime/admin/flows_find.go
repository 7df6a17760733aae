package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// FindFlow returns the parked flow that a list gave with this Stage and ID, and counts the requests
// behind it. The error is [ErrNotFound] if it has moved on, and [ErrNoHost] if no replica answers.
func (c *Client) FindFlow(ctx context.Context, stage, id string) (WaitingFlow, error) {
	database, place, err := FlowRef{Stage: stage, ID: id}.check()
	if err != nil {
		return WaitingFlow{}, err
	}
	ctx, cancel := outage.Until(ctx, c.life)
	defer cancel()
	query := control.Query{Endpoint: flow.EndpointOf(stage), After: justBefore(place), Limit: 1}
	r, err := c.callRoll(ctx, query.Endpoint)
	if err != nil {
		return WaitingFlow{}, err
	}
	replicas := r.databases(func(*control.Inventory) bool { return true })[database]
	if len(replicas) == 0 {
		return WaitingFlow{}, fmt.Errorf("%w for %s with the database that the flow was listed in", ErrNoHost, query.Endpoint)
	}
	for {
		page, err := c.queryDatabase(ctx, replicas, control.Command{Action: control.ListFlows, Query: query})
		if err != nil {
			return WaitingFlow{}, err
		}
		found := mergePages(map[string]control.Page{database: page}, 1).Flows
		switch {
		case len(found) == 0 || found[0].ID != id || found[0].Stage != stage:
			return WaitingFlow{}, fmt.Errorf("%w: the flow has ended or moved on since it was listed", ErrNotFound)
		case !found[0].CanCancel || query.Key != "":
			return found[0], nil
		}
		query.Key = found[0].Key // Only a query by key counts the requests.
	}
}

// justBefore returns the last place that precedes p, whose ID is not zero.
func justBefore(p control.Place) control.Place {
	for i := range slices.Backward(p.ID[:]) {
		if p.ID[i]--; p.ID[i] != 0xff {
			break
		}
	}
	return p
}
