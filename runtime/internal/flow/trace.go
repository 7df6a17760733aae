package flow

import (
	"encoding/json"
	"slices"
)

// Trace is how much of its past a flow carries. It never affects what happens.
type Trace int

// The levels of Trace. Their values are on the wire.
const (
	TraceCompact Trace = 0
	TraceMinimal Trace = 1
	TraceFull    Trace = 2
)

const (
	maxPath = 32
	// maxRemembered keeps a full trace from pushing a message past its limit.
	maxRemembered = 4 << 10
)

// Trail is how a flow got to a message.
type Trail struct {
	// Calls counts the steps that led here, those of parent flows included.
	Calls int `json:"calls,omitempty"`
	// Path lists the latest stages that the flow has been through, and History,
	// under TraceFull, what each was given.
	Path    []string `json:"path,omitempty"`
	History []Past   `json:"history,omitempty"`
}

// Past is what an earlier stage was given. Values that are too large are left out.
type Past struct {
	SentAt  int64           `json:"sentAt"`
	Data    json.RawMessage `json:"data,omitempty"`
	State   json.RawMessage `json:"state,omitempty"`
	Failure *Failure        `json:"failure,omitempty"`
}

// extendedTrail returns the trail of the message after e. Only some decisions count as a call.
func (e *Envelope) extendedTrail() Trail {
	trail := Trail{Calls: e.Calls}
	if e.Flow.Trace != TraceMinimal {
		trail.Path = appendBounded(e.Path, e.To)
	}
	if e.Flow.Trace == TraceFull {
		trail.History = appendBounded(e.History, Past{SentAt: e.SentAt, Data: ifSmall(e.input()), State: ifSmall(e.State), Failure: e.Failure})
	}
	return trail
}

func appendBounded[T any](list []T, last T) []T {
	return append(slices.Clip(list[max(0, len(list)-maxPath+1):]), last)
}

func ifSmall(value json.RawMessage) json.RawMessage {
	if len(value) > maxRemembered {
		return nil
	}
	return value
}
