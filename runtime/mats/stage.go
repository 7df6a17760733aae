package mats

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/engine"
)

// A Stage is one run of a stage on one message. It is of no use once the
// stage's function has returned.
type Stage engine.Stage

func (s *Stage) engine() *engine.Stage { return (*engine.Stage)(s) }

// An Outcome is how a flow goes on after a stage. The methods of a generated
// flow type make them. A stage makes exactly one and returns it; otherwise its
// message is dead-lettered.
type Outcome engine.Outcome

// Tx returns the stage's transaction. It panics on a node without a store.
func (s *Stage) Tx() Tx {
	tx, err := s.engine().SQL()
	if err != nil {
		panic(fmt.Errorf("mats: Stage.Tx %w", err))
	}
	return tx
}

// AfterCommit has action run once the stage has committed, and not otherwise. Its
// error is only logged, and a crash can skip it, so it suits hints such as waking
// a local cache. For what must happen, send a message.
func (s *Stage) AfterCommit(action func(context.Context) error) { s.engine().AfterCommit(action) }

// TraceID returns the id that ties the flow's log lines together.
func (s *Stage) TraceID() string { return s.envelope().Flow.TraceID }

// Logger returns the node's logger, with the trace id and the stage added.
func (s *Stage) Logger() *slog.Logger { return s.engine().Logger() }

// IdempotencyKey returns a UUID that is the same for every run of this stage on
// this message, and for nothing else. Pass it to outside APIs, which a rollback
// does not reach.
func (s *Stage) IdempotencyKey() string { return s.envelope().IdempotencyKey() }

// Info describes the message that the stage is handling.
func (s *Stage) Info() Info { return newInfo(s.envelope(), s.engine().Attempt()) }

// A Measurement is a figure of the application's own, about one run of a stage.
type Measurement struct {
	Name  string
	Value float64
	// Timed says that Value is in seconds, and came from [Stage.Time].
	Timed bool
}

// Measure records a figure for the stage's log line and metrics. Use a few fixed
// names: a run keeps 64, and figures of the same name add up.
func (s *Stage) Measure(name string, value float64) {
	s.engine().Measure(engine.Measurement{Name: name, Value: value})
}

// Time measures how long it is until stop is called:
//
//	defer s.Time("pricing")()
func (s *Stage) Time(name string) (stop func()) {
	began := time.Now()
	return func() {
		s.engine().Measure(engine.Measurement{Name: name, Value: time.Since(began).Seconds(), Timed: true})
	}
}
