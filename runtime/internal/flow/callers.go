package flow

import (
	"cmp"

	"github.com/google/uuid"
)

// Callers sums up those who wait for a message, as far as they can stop waiting.
// The zero value stands for none, or for callers that wait for ever.
type Callers struct {
	// Deadline is the earliest time at which one of them gives up.
	Deadline int64 `json:"deadline,omitempty"`
	// Call is the private queue of a process that waits in Call, and may give up sooner.
	Call string `json:"call,omitempty"`
	// Unknown says that one of them may have a deadline that the envelope lacks,
	// because an older version wrote it or passed it on.
	Unknown bool `json:"unknown,omitempty"`
	// Keyed is the nearest of them that holds a key.
	Keyed *KeyedCaller `json:"keyed,omitempty"`
}

// A KeyedCaller is a flow that holds a key while it waits for an answer.
type KeyedCaller struct {
	Endpoint string `json:"endpoint"`
	Key      string `json:"key"`
	// Wait tells this call from the flow's others, and from those of the key's later flows.
	Wait uuid.UUID `json:"wait"`
}

// CallFrame returns the frame of a process that waits on a private queue until the deadline.
func CallFrame(queue string, deadline int64) *Frame {
	return &Frame{To: queue, Private: true, Context: Context{Return: Return{Deadline: deadline}}}
}

// Callers returns all who wait for e, at any depth, parked or not.
func (e *Envelope) Callers() Callers {
	// The timeout that e itself answers to is left out: if it has run out, e runs no stage.
	all := e.Return.parkedCallers()
	for _, caller := range e.Stack {
		own := Callers{Deadline: caller.Return.Deadline}
		if caller.Private && !caller.isPlain() { // A plain caller that tries again does so under the same id.
			own.Call, own.Unknown = caller.To, own.Deadline == 0
		}
		all = all.with(own).with(caller.Return.parkedCallers())
	}
	return all
}

func (r Return) parkedCallers() Callers {
	switch {
	case r.Wait == uuid.Nil:
		return Callers{}
	case r.Callers == nil:
		return Callers{Unknown: true}
	}
	return *r.Callers
}

func (c Callers) with(more Callers) Callers {
	if c.Deadline == 0 || more.Deadline != 0 && more.Deadline < c.Deadline {
		c.Deadline = more.Deadline
	}
	return Callers{c.Deadline, cmp.Or(c.Call, more.Call), c.Unknown || more.Unknown, cmp.Or(more.Keyed, c.Keyed)}
}
