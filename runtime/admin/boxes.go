package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// A BoxList is the boxes that a system has.
type BoxList struct {
	// Depths has the broker's count for each, which may lag. It is zero if unknown.
	Depths map[Box]int
	// OnlyRunning says that the queues could not be listed, so that the boxes are those
	// of the endpoints whose replicas answered.
	OnlyRunning bool
}

// Sorted returns the boxes by endpoint, with its dead letters before its muted ones.
func (l BoxList) Sorted() []Box {
	return slices.SortedFunc(maps.Keys(l.Depths), func(a, b Box) int {
		return cmp.Or(cmp.Compare(a.Endpoint, b.Endpoint), cmp.Compare(a.queue(), b.queue()))
	})
}

// Boxes lists the boxes to search for a letter of any endpoint. It includes those that
// the broker counts as empty, since a letter may have come since.
func (c *Client) Boxes(ctx context.Context) (BoxList, error) {
	list := BoxList{Depths: map[Box]int{}}
	overview, err := c.Queues(ctx)
	for _, q := range overview.Queues {
		if q.Kind == QueueDead || q.Kind == QueueMuted {
			list.Depths[Box{Endpoint: q.Endpoint, Muted: q.Kind == QueueMuted}] = q.Depth()
		}
	}
	if list.OnlyRunning = errors.Is(err, ErrNoListing); !list.OnlyRunning {
		return list, err
	}
	replicas, err := c.Replicas(ctx, Audience{})
	for _, replica := range replicas {
		for _, stage := range replica.Stages {
			for _, box := range boxesOf(stage.Endpoint) {
				list.Depths[box] = 0
			}
		}
	}
	return list, err
}

// An UnknownEndpointError is the [ErrNotFound] of [Client.CheckBox].
type UnknownEndpointError struct {
	// Nearest is the endpoint that was probably meant, if any.
	Nearest string
	cause   error
}

func (e *UnknownEndpointError) Unwrap() error { return e.cause }

func (e *UnknownEndpointError) Error() string {
	if e.Nearest == "" {
		return e.cause.Error()
	}
	return fmt.Sprintf("%v; did you mean %s?", e.cause, e.Nearest)
}

// CheckBox tells an empty box from a mistyped one, for which it gives an [UnknownEndpointError].
func (c *Client) CheckBox(ctx context.Context, box Box) error {
	unknown := c.CheckEndpoint(ctx, box.Endpoint)
	if !errors.Is(unknown, ErrNotFound) {
		return unknown
	}
	for _, own := range boxesOf(box.Endpoint) { // retiring leaves these
		if exists, err := c.admin.Exists(ctx, own.queue()); exists || err != nil {
			return err
		}
	}
	list, _ := c.Boxes(ctx) // without it, there is only no suggestion
	var known []string
	for other := range list.Depths {
		known = append(known, other.Endpoint)
	}
	return &UnknownEndpointError{nearest(box.Endpoint, known, max(2, len(box.Endpoint)/4)), unknown}
}

// CheckEndpoint gives [ErrNotFound] unless the endpoint has a queue, which tells a
// mistyped id from one without dead letters. It needs no listing of the queues.
func (c *Client) CheckEndpoint(ctx context.Context, id string) error {
	if err := (Box{Endpoint: id}).check(); err != nil {
		return err
	}
	exists, err := c.admin.Exists(ctx, id)
	if err == nil && !exists {
		return fmt.Errorf("endpoint %s %w: there is no queue %s%[1]s; check the id and the prefix", id, ErrNotFound, c.prefix)
	}
	return err
}
