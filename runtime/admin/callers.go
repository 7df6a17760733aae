package admin

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

const (
	// callerTime is how long a process has to say which Calls it still waits in.
	callerTime = 3 * time.Second
	// promptAnswer is how long it has before the broker is asked whether it has left.
	promptAnswer     = 200 * time.Millisecond
	maxCallersAtOnce = 32
)

// A callerCheck asks processes about their Calls, during one pass through a box.
type callerCheck struct {
	*Client
	// silent holds the Obstacle for each queue that gave no answer, so that it holds
	// up the pass only once.
	silent sync.Map
}

// decide sets the obstacle of each letter that depends on a Call.
func (c *callerCheck) decide(ctx context.Context, entries ...*entry) {
	byQueue := map[string][]*entry{}
	for _, l := range entries {
		if l.caller != "" {
			byQueue[l.caller] = append(byQueue[l.caller], l)
		}
	}
	var group errgroup.Group
	group.SetLimit(maxCallersAtOnce)
	for queue, entries := range byQueue {
		group.Go(func() error {
			waiting, otherwise := c.ask(ctx, queue, entries)
			for _, l := range entries {
				if l.Obstacle, l.awaited = otherwise, slices.Contains(waiting, l.flowID); l.awaited {
					l.Obstacle = ""
				}
			}
			return nil
		})
	}
	_ = group.Wait() // none fails
}

// ask returns the flows that a process still waits for, and the obstacle for the rest.
func (c *callerCheck) ask(ctx context.Context, queue string, entries []*entry) (waiting []uuid.UUID, otherwise Obstacle) {
	if obstacle, known := c.silent.Load(queue); known {
		return nil, obstacle.(Obstacle)
	}
	query := control.WaitingQuery{ID: uuid.NewString()}
	for _, l := range entries {
		query.Flows = append(query.Flows, l.flowID)
	}
	waiting, err := c.query(ctx, queue, query)
	if otherwise = ObstacleCallerGone; err != nil && !errors.Is(err, errSilent) {
		otherwise = ObstacleCallerUnknown
	}
	if err != nil {
		c.silent.Store(queue, otherwise)
	}
	return waiting, otherwise
}

var errSilent = errors.New("the process has gone, or does not answer")

func (c *Client) query(ctx context.Context, queue string, query control.WaitingQuery) (waiting []uuid.UUID, err error) {
	sending, cancel := context.WithTimeout(ctx, callerTime)
	defer cancel()
	if query.ReplyTo, err = c.replyQueue(sending); err != nil {
		return nil, err
	}
	answer := c.replies.First(replyKey{query: query.ID})
	defer c.replies.Forget(replyKey{query: query.ID})
	body, _ := json.Marshal(query) // strings and ids cannot fail
	if err := relay.Publish(sending, c.conn, driver.Message{To: driver.Queue{Name: queue, Kind: driver.Private}, Body: body}); err != nil {
		return nil, err
	}
	for overdue, over := time.After(promptAnswer), time.After(callerTime); ; {
		select {
		case r := <-answer:
			return r.calls.Waiting, nil
		case <-overdue:
			if exists, err := c.admin.Exists(sending, queue); err == nil && !exists {
				return nil, errSilent
			}
		case <-over:
			return nil, errSilent
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
