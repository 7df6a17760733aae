package control

import (
	"encoding/json"
	"slices"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
)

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
