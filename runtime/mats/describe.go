package mats

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/engine"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// A Description is what a node hosts, and how it is doing.
type Description struct {
	App     string `json:"app"`
	Version string `json:"version,omitempty"`
	Prefix  string `json:"prefix"`
	// Replica tells the node from all others. It starts with the host's name.
	Replica   string    `json:"replica"`
	CreatedAt time.Time `json:"createdAt"`
	// Trouble is the text of [Node.Health], and empty if all is well.
	Trouble string `json:"trouble,omitempty"`
	// Stuck lists the destinations that do not take the node's messages, the oldest
	// first and at most 20. StuckCount counts them all. They leave the node healthy.
	Stuck      []StuckDestination `json:"stuck,omitempty"`
	StuckCount int                `json:"stuckCount,omitempty"`
	// LateSuccesses counts the successful replies that the node has dropped, because a
	// Call had given up or a timeout without an undo had run out.
	LateSuccesses int64 `json:"lateSuccesses,omitempty"`
	// BusyRefusals counts the requests that the node has failed with [CodeBusy].
	BusyRefusals int64 `json:"busyRefusals,omitempty"`
	// Unclaimed counts the resumes that the node has dropped, because their [Hold] ran out.
	Unclaimed int64 `json:"unclaimed,omitempty"`
	// Retries is set only in the answer to an operator's tool, by a node with a database.
	Retries *Retries `json:"retries,omitempty"`
	// Stages are in the order that they were hosted.
	Stages []StageDescription `json:"stages"`
}

// A StuckDestination is a queue or a topic for which the broker takes no messages,
// or none above a size. The node keeps trying.
type StuckDestination struct {
	// Name is without the prefix.
	Name  string    `json:"name"`
	Cause string    `json:"cause"`
	Since time.Time `json:"since"`
}

// maxStuckListed keeps a Description small.
const maxStuckListed = 20

// A StageDescription is one stage on one node.
type StageDescription struct {
	ID       string `json:"id"`
	Endpoint string `json:"endpoint"`
	// Topic is set for a subscription.
	Topic string `json:"topic,omitempty"`
	// Schedule and Zone are set for a [Schedule].
	Schedule string `json:"schedule,omitempty"`
	Zone     string `json:"zone,omitempty"`
	// Input, State and Reply name Go types. Reply is known only for an endpoint of
	// one stage, and State only for the others.
	Input string `json:"input"`
	State string `json:"state,omitempty"`
	Reply string `json:"reply,omitempty"`
	// Source is the file and line that hosted the endpoint.
	Source string `json:"source"`

	Concurrency  int  `json:"concurrency"`
	Batch        int  `json:"batch"`
	AtLeastOnce  bool `json:"atLeastOnce,omitempty"`
	SingleActive bool `json:"singleActive,omitempty"`
	Paused       bool `json:"paused,omitempty"`
	// Busy counts the workers that have a message, and Waiting the messages that
	// the node has fetched and not yet begun.
	Busy    int `json:"busy,omitempty"`
	Waiting int `json:"waiting,omitempty"`
	// Runs is nil for a replica that runs the first release of matsgen.
	Runs *Runs `json:"runs,omitempty"`
}

// Runs says how a stage's work is going on one node.
type Runs struct {
	// These count the runs that ended with each [Verdict] in the latest Period, which is
	// about half a minute.
	Succeeded    int           `json:"succeeded,omitempty"`
	Failed       int           `json:"failed,omitempty"`
	Retried      int           `json:"retried,omitempty"`
	DeadLettered int           `json:"deadLettered,omitempty"`
	Period       time.Duration `json:"period"`
	// Longest is how long the worker that has been busy longest has had its message.
	// Usual is a moving average of the runs that committed.
	Longest time.Duration `json:"longest,omitempty"`
	Usual   time.Duration `json:"usual,omitempty"`
	// RateLimited says that messages are waiting for the stage's [RateLimit].
	RateLimited bool `json:"rateLimited,omitempty"`
}

// Retries are the messages that wait in a node's database for another attempt.
type Retries struct {
	// Database is the same for the nodes that share one, and so count the same messages.
	Database string         `json:"database,omitempty"`
	ByStage  map[string]int `json:"byStage,omitempty"`
	// Error says why they could not be counted.
	Error string `json:"error,omitempty"`
}

// Describe returns the node's present state. It does no I/O.
func (n *Node) Describe() Description { return newDescription(n.engine().Status(false)) }

func describeAsJSON(status engine.Status) ([]byte, error) {
	return json.Marshal(newDescription(status))
}

func newDescription(status engine.Status) Description {
	d := Description{
		App: status.Config.App, Version: status.Config.Version, Prefix: status.Config.Prefix, Replica: status.Replica,
		CreatedAt: status.CreatedAt, StuckCount: len(status.Stuck),
		LateSuccesses: status.LateSuccesses, BusyRefusals: status.BusyRefusals, Unclaimed: status.Unclaimed,
	}
	if status.Health != nil {
		d.Trouble = status.Health.Error()
	}
	for _, s := range status.Stuck[:min(len(status.Stuck), maxStuckListed)] {
		d.Stuck = append(d.Stuck, StuckDestination{Name: s.To.Name, Cause: s.Cause.Error(), Since: s.Since})
	}
	if status.RetriesErr != nil {
		d.Retries = &Retries{Error: status.RetriesErr.Error()}
	} else if status.Retries != nil {
		d.Retries = &Retries{Database: status.Retries.Database, ByStage: status.Retries.ByStage}
	}
	for _, s := range status.Stages {
		d.Stages = append(d.Stages, StageDescription{
			ID: s.ID, Endpoint: flow.EndpointOf(s.ID), Topic: s.Handler.Topic, Schedule: s.Schedule, Zone: s.Zone, Source: s.Source,
			Input: typeName(s.Handler.Input), State: typeName(s.Handler.State), Reply: typeName(s.Handler.Reply),
			Batch: s.Hosting.Batch, AtLeastOnce: s.Hosting.AtLeastOnce, SingleActive: s.Hosting.SingleActive,
			Concurrency: s.Pool.Concurrency, Paused: s.Pool.Paused, Busy: s.Pool.Busy, Waiting: s.Pool.Waiting,
			Runs: &Runs{s.Runs.Succeeded, s.Runs.Failed, s.Runs.Retried, s.Runs.DeadLettered, s.Runs.Period, s.Runs.Longest, s.Runs.Usual, s.RateLimited},
		})
	}
	return d
}

func typeName(t reflect.Type) string {
	if t == nil {
		return ""
	}
	return t.String()
}

// Unsent is the messages in the outbox that should have reached the broker by
// now. A new one has five seconds, and a timer until it is due.
type Unsent struct {
	Messages int
	// Oldest is the least that the oldest of them is overdue by.
	Oldest time.Duration
}

// Unsent reads the outbox, which the node shares with its replicas. A node
// without a store has nothing unsent.
func (n *Node) Unsent(ctx context.Context) (Unsent, error) {
	messages, oldest, err := n.engine().Unsent(ctx)
	if err != nil {
		return Unsent{}, fmt.Errorf("mats: %w", err)
	}
	return Unsent{messages, oldest}, nil
}
