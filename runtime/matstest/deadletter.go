package matstest

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/printable"
)

// A DeadLetter is a message that was given up on, or the report of a failure that
// had no caller to go to.
type DeadLetter struct {
	// Stage is where it happened.
	Stage string
	// Reason is "error", "panic", "time-limit", "refused", "undecodable" or "failure".
	Reason string
	// Error is the text of the last attempt's error.
	Error    string
	Attempts int
	TraceID  string
	// Input and State are the stage's, as JSON.
	Input, State json.RawMessage
}

func (d DeadLetter) String() string {
	return fmt.Sprintf("%s (%s, attempts: %d, trace id: %s, input: %s): %s",
		d.Stage, d.Reason, d.Attempts, d.TraceID, printable.Cut(string(d.Input), 200), d.Error)
}

// DeadLetters settles, and collects the dead letters that have come since it was
// last called. Those that are never collected fail the test.
func (f *Fabric) DeadLetters() []DeadLetter {
	f.t.Helper()
	f.Settle()
	return f.broker.takeDead()
}

func (b *broker) takeDead() (letters []DeadLetter) {
	b.update(func() { letters, b.dead = b.dead, nil })
	return letters
}

func isDead(m driver.Message) bool {
	return m.To.Name == flow.DeadLetterQueue(flow.QueueOwner(m.To.Name))
}

func newDeadLetter(m driver.Message, e *flow.Envelope) DeadLetter {
	attempts, _ := strconv.Atoi(m.Headers[flow.HeaderAttempts]) // the runtime has just written it
	return DeadLetter{
		Stage:    m.Headers[flow.HeaderStage],
		Reason:   m.Headers[flow.HeaderReason],
		Error:    m.Headers[flow.HeaderError],
		Attempts: attempts,
		TraceID:  e.Flow.TraceID,
		Input:    e.Data,
		State:    e.State,
	}
}
