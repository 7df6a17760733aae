package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/internal/txn"
)

const (
	maxAttachmentName = 255
	// maxMeasurements keeps a loop from growing a log line without bound.
	maxMeasurements = 64
)

// ErrNoAttachment is wrapped by the error for a name that a message does not have.
var ErrNoAttachment = errors.New("no such attachment")

// A Stage is what mats.Stage is made of: one call of a stage's function, and what that has
// asked for. It must have no exported or embedded field, since those would show there.
type Stage struct {
	ctx    context.Context
	unit   *txn.Unit
	hosted *hostedStage
	// in is this call's own copy.
	in      *flow.Envelope
	attempt int

	decisions   []*flow.Decision
	state       json.RawMessage
	attachments []flow.Attachment
	afterCommit []func(context.Context) error

	// mu guards the measurements, which are read even if the function hangs.
	mu           sync.Mutex
	measurements []Measurement
}

// An Outcome is what mats.Outcome is made of.
type Outcome struct {
	decision *flow.Decision
}

// Decision returns that of an outcome which a stage has made, and otherwise nil.
func (o Outcome) Decision() flow.Decision {
	if o.decision == nil {
		return nil
	}
	return *o.decision
}

// Context returns the one for the stage's function.
func (s *Stage) Context() context.Context { return s.ctx }

// SetContext replaces it with one that an interceptor has derived from it.
func (s *Stage) SetContext(ctx context.Context) { s.ctx = ctx }

// Message returns the envelope that is being handled.
func (s *Stage) Message() *flow.Envelope { return s.in }

// Attempt is 1 until a run has failed.
func (s *Stage) Attempt() int { return s.attempt }

// Prefix returns that of the node.
func (s *Stage) Prefix() string { return s.hosted.node.config.Prefix }

// Logger returns the node's, with the message added.
func (s *Stage) Logger() *slog.Logger { return s.hosted.node.config.Logger.With(logAttrs(s.in)...) }

// Sibling returns the named stage of the same endpoint, or nil if the node does not host it.
func (s *Stage) Sibling(name string) *Handler { return s.hosted.handlers[name] }

// SQL returns the stage's transaction.
func (s *Stage) SQL() (driver.Querier, error) {
	_, err := s.hosted.node.db.Store()
	return s.unit.SQL(), err
}

// AfterCommit has action run once the stage has committed.
func (s *Stage) AfterCommit(action func(context.Context) error) {
	s.afterCommit = append(s.afterCommit, action)
}

// Decide makes an outcome, unless its decision could not be made.
func (s *Stage) Decide(decision flow.Decision, err error) (Outcome, error) {
	if err != nil {
		return Outcome{}, err
	}
	s.decisions = append(s.decisions, &decision)
	return Outcome{&decision}, nil
}

// Accept checks that the stage's function has returned the one outcome that it made.
func (s *Stage) Accept(outcome Outcome, err error) error {
	switch {
	case err != nil:
		return err
	case len(s.decisions) > 1:
		return fault.Refusef("the stage made %d outcomes; it must make exactly one, and return it", len(s.decisions))
	case outcome.decision == nil:
		return fault.Refusef("the stage returned neither an outcome nor an error; return the result of one of the flow's methods")
	case !slices.Contains(s.decisions, outcome.decision):
		return fault.Refusef("the stage returned the outcome of another run")
	}
	return nil
}

// KeepState follows Accept. It encodes the endpoint's state, if that outlives the stage.
func KeepState[S any](s *Stage, state *S) (err error) {
	if flow.CarriesState(s.in, *s.decisions[0]) {
		s.state, err = jsonvalue.Marshal(state)
	}
	return err
}

// Attach sends data, which it takes over, beside the stage's outcome.
func (s *Stage) Attach(name string, data []byte) error {
	attachments, err := withAttachment(s.attachments, name, data)
	if err == nil {
		s.attachments = attachments
	}
	return err
}

// withAttachment replaces an attachment of the same name.
func withAttachment(to []flow.Attachment, name string, data []byte) ([]flow.Attachment, error) {
	if name == "" || len(name) > maxAttachmentName || !utf8.ValidString(name) {
		return nil, fmt.Errorf("%w: an attachment's name must be 1 to %d bytes of valid UTF-8", jsonvalue.ErrUnsendable, maxAttachmentName)
	}
	to = slices.DeleteFunc(to, func(a flow.Attachment) bool { return a.Name == name })
	return append(to, flow.Attachment{Name: name, Size: len(data), Data: data}), nil
}

// Attachment returns what was attached to the message under a name.
func (s *Stage) Attachment(name string) ([]byte, error) {
	i := slices.IndexFunc(s.in.Attachments, func(a flow.Attachment) bool { return a.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("%w: %q", ErrNoAttachment, name)
	}
	return s.unit.Load(s.ctx, s.in.Attachments[i])
}

// A Measurement is a mats.Measurement.
type Measurement struct {
	Name  string
	Value float64
	Timed bool
}

// Measure records a figure, or adds it to an earlier one of the same name.
func (s *Stage) Measure(m Measurement) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.measurements = addMeasurement(s.measurements, m)
}

func (s *Stage) addMeasurementsTo(sums []Measurement) []Measurement {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.measurements {
		sums = addMeasurement(sums, m)
	}
	return sums
}

func addMeasurement(to []Measurement, m Measurement) []Measurement {
	for i := range to {
		if to[i].Name == m.Name && to[i].Timed == m.Timed {
			to[i].Value += m.Value
			return to
		}
	}
	if len(to) == maxMeasurements {
		return to
	}
	return append(to, m)
}
