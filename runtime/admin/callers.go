package admin

import (
	"context"
	"encoding/json"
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
func (c *callerCheck) decide(ctx context.Context, parcels ...*parcel) {
	byQueue := map[string][]*parcel{}
	for _, p := range parcels {
		if p.caller != "" {
			byQueue[p.caller] = append(byQueue[p.caller], p)
		}
	}
	var group errgroup.Group
	group.SetLimit(maxCallersAtOnce)
	for queue, parcels := range byQueue {
		group.Go(func() error {
			waiting, otherwise := c.ask(ctx, queue, parcels)
			for _, p := range parcels {
				if p.Obstacle, p.awaited = otherwise, waiting[p.flowID]; p.awaited {
					p.Obstacle = ""
				}
			}
			return nil
		})
	}
	_ = group.Wait() // none fails
}

// ask returns the flows that a process still waits for, and the obstacle for the rest.
func (c *callerCheck) ask(ctx context.Context, queue string, parcels []*parcel) (waiting map[uuid.UUID]bool, otherwise Obstacle) {
	if obstacle, known := c.silent.Load(queue); known {
		return nil, obstacle.(Obstacle)
	}
	query := control.WaitingQuery{ID: uuid.NewString()}
	for _, p := range parcels {
		query.Flows = append(query.Flows, p.flowID)
	}
	answer, err := c.query(ctx, queue, query)
	if otherwise = ObstacleCallerGone; err != nil {
		otherwise = ObstacleCallerUnknown
	}
	if answer == nil {
		c.silent.Store(queue, otherwise)
		return nil, otherwise
	}
	waiting = map[uuid.UUID]bool{}
	for _, id := range answer.Waiting {
		waiting[id] = true
	}
	return waiting, otherwise
}

// query returns neither an answer nor an error if the process has gone or is silent.
func (c *Client) query(ctx context.Context, queue string, query control.WaitingQuery) (*control.WaitingAnswer, error) {
	sending, cancel := context.WithTimeout(ctx, callerTime)
	defer cancel()
	answers := make(chan *control.WaitingAnswer, 1)
	replyTo, stop, err := c.expect(sending, query.ID, func(r reply) {
		if len(answers) == 0 { // only this function sends
			answers <- &r.calls
		}
	})
	if err != nil {
		return nil, err
	}
	defer stop()
	query.ReplyTo = replyTo
	body, _ := json.Marshal(query) // strings and ids cannot fail
	if err := relay.Publish(sending, c.conn, driver.Message{To: driver.Queue{Name: queue, Kind: driver.Private}, Body: body}); err != nil {
		return nil, err
	}
	for overdue, over := time.After(promptAnswer), time.After(callerTime); ; {
		select {
		case answer := <-answers:
			return answer, nil
		case <-overdue:
			if exists, err := c.admin.Exists(sending, queue); err == nil && !exists {
				return nil, nil
			}
		case <-over:
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
