package control

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// TakeInventory is for all nodes, and needs no I/O. From the answers, a tool picks the one
// replica that it gives any of the other actions to.
const (
	TakeInventory Action = "inventory"
	ListFlows     Action = "list-flows"
	ReadKeys      Action = "read-keys"
	CancelFlow    Action = "cancel-flow"
	ResumeFlow    Action = "resume-flow"
	UnblockKey    Action = "unblock-key"
	RunSchedule   Action = "run-schedule"
)

// A replica gives up on a query after QueryTime, and on a change after ChangeTime.
const (
	QueryTime  = 5 * time.Second
	ChangeTime = 20 * time.Second
)

// An [Answer] says so if its error wraps one of these. Nothing was changed then.
var (
	ErrNotFound = errors.New("not found")
	ErrInvalid  = errors.New("invalid argument")
)

// An Inventory is what a replica can be asked about.
type Inventory struct {
	// Database is the same for the replicas that share one, and empty without one.
	Database string `json:"database,omitempty"`
	// Troubled says that the replica is starting or stopping, or has met an outage.
	Troubled bool     `json:"troubled,omitempty"`
	Stages   []string `json:"stages"`
	// Keyed are the endpoints that have a key, and Awaits the stages that a resume leads to.
	Keyed     []string   `json:"keyed,omitempty"`
	Awaits    []string   `json:"awaits,omitempty"`
	Schedules []Schedule `json:"schedules,omitempty"`
}

// A Schedule is one that a replica hosts.
type Schedule struct {
	ID         string    `json:"id"`
	Expression string    `json:"expression"`
	Zone       string    `json:"zone"`
	Next       time.Time `json:"next,omitzero"`
	Paused     bool      `json:"paused,omitempty"`
}

// A Place is where an entry is in the list of what waits. All databases use the same order,
// so their pages can be merged: parked flows by Since, and then timers by Due.
type Place struct {
	Timer  bool      `json:"timer,omitempty"`
	Millis int64     `json:"millis"`
	ID     uuid.UUID `json:"id"`
}

// Compare puts the earlier place first.
func (p Place) Compare(other Place) int {
	switch {
	case p.Timer == other.Timer:
		return cmp.Or(cmp.Compare(p.Millis, other.Millis), bytes.Compare(p.ID[:], other.ID[:]))
	case p.Timer:
		return 1
	}
	return -1
}

// A Query is the argument of ListFlows. Its fields are as in a driver.WaitQuery.
type Query struct {
	Endpoint string `json:"endpoint,omitempty"`
	Key      string `json:"key,omitempty"`
	TraceID  string `json:"traceId,omitempty"`
	After    Place  `json:"after,omitzero"`
	Limit    int    `json:"limit,omitempty"`
	// Keys, with Endpoint, are the argument of ReadKeys.
	Keys []string `json:"keys,omitempty"`
}

// A Page is the result of ListFlows. That of ReadKeys has the live flow of each key that has
// one, with only the ID of its place.
type Page struct {
	Entries []Entry `json:"entries"`
	// Next is zero at the end.
	Next Place `json:"next,omitzero"`
}

// An Entry is a parked flow, a timer or a retry.
type Entry struct {
	Place    Place         `json:"place,omitzero"`
	Stage    string        `json:"stage"`
	Activity flow.Activity `json:"activity"`
	Key      string        `json:"key,omitempty"`
	AwaitKey string        `json:"awaitKey,omitempty"`
	TraceID  string        `json:"traceId,omitempty"`
	Since    time.Time     `json:"since,omitzero"`
	Due      time.Time     `json:"due,omitzero"`
	Queued   int           `json:"queued,omitempty"`
	// Blocked says that it is a request which waits for something that may never come.
	Blocked bool `json:"blocked,omitempty"`
}

// IsLive reports whether the entry is the flow that holds its key.
func (e Entry) IsLive() bool {
	return !e.Place.Timer && e.Key != "" && e.Activity != flow.Queued && e.Activity != flow.Early
}

// A Change is the argument of CancelFlow, ResumeFlow and UnblockKey.
type Change struct {
	// Place, if set, is the entry to change, which must still be there. Otherwise Key names
	// the live flow to cancel, or the await to resume. UnblockKey needs both.
	Place Place           `json:"place,omitzero"`
	Key   string          `json:"key,omitempty"`
	Input json.RawMessage `json:"input,omitempty"`
}
