package matstest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/printable"
)

// journal is what a broker has carried. The broker's lock guards it.
type journal struct {
	// messages leaves out retries, and repeats that an inbox would drop.
	messages []message
	known    map[messageKey]bool
	bodies   map[carriage]bool
	dead     []DeadLetter
	// failures holds the latest of each flow, by its id.
	failures map[string]*flow.Failure
}

type message struct {
	*flow.Envelope
	// toCaller marks the answer to a Call or to Request.
	toCaller bool
}

type carriage struct{ queue, body string }

type messageKey struct {
	to string
	id uuid.UUID
}

func (j *journal) record(m driver.Message, e *flow.Envelope) {
	j.bodies[carriage{m.To.Name, string(m.Body)}] = true
	if e.Failure != nil {
		j.failures[e.Flow.ID.String()] = e.Failure
	}
	if key := (messageKey{e.To, e.ID}); isDead(m) {
		j.dead = append(j.dead, newDeadLetter(m, e))
	} else if !j.known[key] && !isRetry(m) && !isBookkeeping(e) {
		j.known[key] = true
		j.messages = append(j.messages, message{e, m.To.Kind == driver.Private || e.To == callerID})
	}
}

// isBookkeeping is true for the timer of a held resume, and for the messages that give a keyed
// request its turn. That request is in the journal already.
func isBookkeeping(e *flow.Envelope) bool {
	return e.Return.Hold != nil || e.Return.Timer != uuid.Nil && e.To == flow.EndpointOf(e.To)
}

func isRetry(m driver.Message) bool { return m.Headers[flow.HeaderAttempts] != "" && !isDead(m) }

// hasCarried is false for a retry, which has the body of its first attempt.
func (b *broker) hasCarried(m driver.Message) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !isRetry(m) && b.bodies[carriage{m.To.Name, string(m.Body)}]
}

// messages settles, and returns those that match, oldest first.
func (f *Fabric) messages(match func(message) bool) []message {
	f.t.Helper()
	f.Settle()
	f.broker.mu.Lock()
	defer f.broker.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.broker.messages), func(m message) bool { return !match(m) })
}

// Sent settles, and returns the requests that have gone to an endpoint, oldest
// first. The endpoint is a field of a generated client. A request counts once
// however often it is retried, and one with a timer counts when that fires.
func Sent[Req any](f *Fabric, endpoint mats.Terminator[Req]) []Req {
	f.t.Helper()
	return valuesTo[Req](f, idOf(f, endpoint), false)
}

// Published is like [Sent], for the events of a topic.
func Published[Event any](f *Fabric, topic mats.Topic[Event]) []Event {
	f.t.Helper()
	return valuesTo[Event](f, idOf(f, topic), true)
}

func valuesTo[T any](f *Fabric, id string, event bool) (values []T) {
	f.t.Helper()
	for _, m := range f.messages(func(m message) bool { return m.To == id && m.Event == event && len(m.Data) > 0 }) {
		value, err := jsonvalue.Unmarshal[T](m.Data)
		f.check(err)
		values = append(values, value)
	}
	return values
}

// Path settles, and returns the stages that the messages of a flow have gone to,
// in order: "Service.name" for an endpoint's first stage, and "Service.name:Stage"
// for the others. The flow is the first that was started with the given
// mats.TraceID. Each request and reply of a gather has an entry, as have timeouts
// and late replies. A mats.Direct move sends no message, and so has none.
func (f *Fabric) Path(traceID string) []string {
	f.t.Helper()
	found := f.messages(func(m message) bool { return m.Flow.TraceID == traceID })
	if len(found) == 0 {
		f.t.Fatalf("matstest: no flow has the trace id %q", traceID)
	}
	return f.pathOf(found[0].Flow.ID)
}

func (f *Fabric) pathOf(id uuid.UUID) (path []string) {
	f.t.Helper()
	for _, m := range f.messages(func(m message) bool { return m.Flow.ID == id && !m.toCaller }) {
		path = append(path, m.To)
	}
	return path
}

// idOf returns where a field of a generated client sends.
func idOf(f *Fabric, client any) string {
	f.t.Helper()
	named, ok := client.(fmt.Stringer)
	if !ok {
		f.t.Fatalf("matstest: want a field of a generated client, as its constructor set it")
	}
	return named.String()
}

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
