package mats

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// A Stage is one run of a stage on one message. It is of no use once the
// stage's function has returned.
type Stage struct {
	ctx      context.Context
	work     unitOfWork
	handlers map[string]*handler
	// in is this run's own copy.
	in      *flow.Envelope
	attempt int

	outcomes    []*flow.Decision
	state       json.RawMessage
	attachments []flow.Attachment
	afterCommit []func(context.Context) error
	// measurements are guarded by work.mu.
	measurements []Measurement
}

// Tx returns the stage's transaction. It panics on a node without a store.
func (s *Stage) Tx() Tx {
	if s.work.tx == nil {
		panic(errors.New("mats: Stage.Tx needs a database: set Config.Store"))
	}
	s.work.used.Store(true)
	return s.work.tx
}

// AfterCommit has action run once the stage has committed, and not otherwise. Its
// error is only logged, and a crash can skip it, so it suits hints such as waking
// a local cache. For what must happen, send a message.
func (s *Stage) AfterCommit(action func(context.Context) error) {
	s.afterCommit = append(s.afterCommit, action)
}

// TraceID returns the id that ties the flow's log lines together.
func (s *Stage) TraceID() string { return s.in.Flow.TraceID }

// Logger returns the node's logger, with the trace id and the stage added.
func (s *Stage) Logger() *slog.Logger {
	return s.work.node.logger.With(logAttrs(s.in)...)
}

func logAttrs(e *flow.Envelope) []any {
	return []any{"traceId", e.Flow.TraceID, "stage", e.To, "messageId", e.ID}
}

// IdempotencyKey returns a UUID that is the same for every run of this stage on
// this message, and for nothing else. Pass it to outside APIs, which a rollback
// does not reach.
func (s *Stage) IdempotencyKey() string { return s.in.IdempotencyKey() }

// Info describes the message that the stage is handling.
func (s *Stage) Info() Info { return describe(s.in, s.attempt) }

// maxMeasurements keeps a loop from growing a log line without bound.
const maxMeasurements = 64

// A Measurement is a figure of the application's own, about one run of a stage.
type Measurement struct {
	Name  string
	Value float64
	// Timed says that Value is in seconds, and came from [Stage.Time].
	Timed bool
}

// Measure records a figure for the stage's log line and metrics. Use a few fixed
// names: a run keeps 64, and figures of the same name add up.
func (s *Stage) Measure(name string, value float64) { s.measure(Measurement{Name: name, Value: value}) }

// Time measures how long it is until stop is called:
//
//	defer s.Time("pricing")()
func (s *Stage) Time(name string) (stop func()) {
	began := time.Now()
	return func() { s.measure(Measurement{Name: name, Value: time.Since(began).Seconds(), Timed: true}) }
}

func (s *Stage) measure(m Measurement) {
	s.work.mu.Lock()
	defer s.work.mu.Unlock()
	s.measurements = addMeasurement(s.measurements, m)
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
