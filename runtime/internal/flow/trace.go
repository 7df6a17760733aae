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

// Past is what an earlier stage was given. Values that are too large are left out.
type Past struct {
	SentAt  int64           `json:"sentAt"`
	Data    json.RawMessage `json:"data,omitempty"`
	State   json.RawMessage `json:"state,omitempty"`
	Failure *Failure        `json:"failure,omitempty"`
}

func (e *Envelope) extendedTrace() (path []string, history []Past) {
	if e.Flow.Trace == TraceMinimal {
		return nil, nil
	}
	if e.Flow.Trace == TraceFull {
		history = appendBounded(e.History, Past{SentAt: e.SentAt, Data: ifSmall(e.input()), State: ifSmall(e.State), Failure: e.Failure})
	}
	return appendBounded(e.Path, e.To), history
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
