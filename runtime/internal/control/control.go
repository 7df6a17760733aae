// Package control is what operators' tools and running nodes say to each other.
// A [Command] goes as JSON to [flow.ControlTopic], which every node with stages hears, and
// each node that it concerns sends an [Answer] to the tool's private queue.
// Either may be lost. Fields are only ever added.
package control

import (
	"encoding/json"
	"slices"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
)

// Action is what a node is told to do.
type Action string

// The first three concern the nodes that host the target, and the others all.
const (
	Pause          Action = "pause"
	Resume         Action = "resume"
	SetConcurrency Action = "concurrency"
	Describe       Action = "describe"
	// Summarize also makes a node count its traffic, until it has not been asked
	// for a minute.
	Summarize Action = "summarize"
)

// A Command is sent to all nodes.
type Command struct {
	ID string `json:"id"`
	// ReplyTo is a private queue.
	ReplyTo string `json:"replyTo"`
	Action  Action `json:"action"`
	// Node, if set, narrows the command to the app or the replica of that name.
	Node string `json:"node,omitempty"`
	// Target is an endpoint or a stage.
	Target      string `json:"target,omitempty"`
	Concurrency int    `json:"concurrency,omitempty"`
	// By says who gave the command, for the node's log.
	By string `json:"by,omitempty"`

	Query  Query  `json:"flowQuery,omitzero"`
	Change Change `json:"change,omitzero"`
}

// An Answer comes from one node.
type Answer struct {
	// Command is the command's ID.
	Command string `json:"command"`
	App     string `json:"app"`
	Replica string `json:"replica"`
	// Error is empty if the node obeyed.
	Error string `json:"error,omitempty"`
	// Stages are those that the target stands for.
	Stages []string `json:"stages,omitempty"`
	// Description is a mats.Description.
	Description json.RawMessage `json:"description,omitempty"`
	Summary     *Summary        `json:"summary,omitempty"`

	Inventory *Inventory `json:"inventory,omitempty"`
	Page      Page       `json:"page,omitzero"`
	// TraceID is that of the flow that RunSchedule has started.
	TraceID string `json:"traceId,omitempty"`
	// NotFound and Invalid say that Error is an [ErrNotFound] or an [ErrInvalid].
	NotFound bool `json:"notFound,omitempty"`
	Invalid  bool `json:"invalid,omitempty"`
}

// A Summary counts a node's traffic. Its counts only grow, so any number of
// tools can watch, and a lost answer loses nothing.
type Summary struct {
	// Since is when the counts were zero, in Unix milliseconds.
	Since int64  `json:"since"`
	Edges []Edge `json:"edges"`
	// Partial says that there were too many edges to count them all.
	Partial bool `json:"partial,omitempty"`
}

// A Hop is a way that messages take.
type Hop struct {
	// From is a stage or an app. It is empty for messages that could not be read.
	From string `json:"from"`
	// Topic is set if the messages came by way of one.
	Topic string `json:"topic,omitempty"`
	// To is a stage or, if Caller is set, an app that waited in Call.
	To     string `json:"to"`
	Caller bool   `json:"caller,omitempty"`
}

// An Edge counts how the runs ended that a hop led to.
type Edge struct {
	Hop
	Succeeded    int64 `json:"succeeded,omitempty"`
	Failed       int64 `json:"failed,omitempty"`
	Retried      int64 `json:"retried,omitempty"`
	DeadLettered int64 `json:"deadLettered,omitempty"`
	// Reports are the dead letters that runs made of failures. They are no further runs.
	Reports int64 `json:"reports,omitempty"`
}

// A WaitingQuery asks a process which of some flows it still waits for in Call. It
// goes to the queue for that process's replies, since one without stages does not
// hear [flow.ControlTopic].
type WaitingQuery struct {
	ID string `json:"query"`
	// ReplyTo is a private queue.
	ReplyTo string      `json:"replyTo"`
	Flows   []uuid.UUID `json:"flows"`
}

// A WaitingAnswer names the flows of a query that are still waited for.
type WaitingAnswer struct {
	// Query is the query's ID.
	Query   string      `json:"answers"`
	Waiting []uuid.UUID `json:"waiting"`
}

// AnswerWaiting returns the answer to body, if that is a [WaitingQuery].
func AnswerWaiting(body []byte, waiting func(flow uuid.UUID) bool) (answer driver.Message, asked bool) {
	var query WaitingQuery
	if json.Unmarshal(body, &query) != nil || query.ID == "" {
		return driver.Message{}, false
	}
	flows := slices.DeleteFunc(query.Flows, func(id uuid.UUID) bool { return !waiting(id) })
	body, _ = json.Marshal(WaitingAnswer{query.ID, flows}) // strings and ids cannot fail
	return driver.Message{To: driver.Queue{Name: query.ReplyTo, Kind: driver.Private}, Body: body}, true
}
