package mats

import (
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/internal/engine"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// A SendOption adjusts the start of a flow.
type SendOption interface {
	engine.SendOption
}

// flowOption is a SendOption that is about a whole flow, and so cannot apply to
// one that is resumed.
func flowOption(adjust func(*engine.Send) error) SendOption {
	return engine.SendFunc(func(s *engine.Send) error {
		s.ShapesFlow = true
		return adjust(s)
	})
}

// TraceID sets the id that ties the flow's log lines together, such as
// "web.order[42]", in up to 1,024 bytes. The default is unique. A flow started
// by a stage inherits that stage's trace id, and this one is added after a "|".
func TraceID(id string) SendOption {
	return flowOption(func(s *engine.Send) error {
		s.Flow.TraceID = id
		return nil
	})
}

// Initiator names the place in the code that starts the flow, such as
// "web.checkout", for [Stage.Info]. In a stage, the default is the stage's id.
func Initiator(id string) SendOption {
	return flowOption(func(s *engine.Send) error {
		s.Flow.Initiator = id
		return nil
	})
}

// IdempotencyKey makes all sends to an endpoint with the same key start one
// flow, for as long as its inbox remembers the first: 7 days. Call does not take
// it, since a repeat would get no reply.
func IdempotencyKey(key string) SendOption {
	return flowOption(func(s *engine.Send) error {
		if s.IdempotencyKey = key; key == "" {
			return errors.New("the idempotency key is empty")
		}
		return nil
	})
}

// Interactive makes the flow cut the line at every stage, for when a person is
// waiting. Flows that its stages start do not inherit this.
func Interactive() SendOption {
	return flowOption(func(s *engine.Send) error {
		s.Flow.Interactive = true
		return nil
	})
}

// NonPersistent makes the flow faster, at the price that a crash or a restart may
// lose it. It still never takes effect twice. It has queues of its own, so it does not wait
// behind other flows, and it is dropped after five minutes; see [TimeToLive].
func NonPersistent() SendOption {
	return flowOption(func(s *engine.Send) error {
		s.NonPersistent = true
		return nil
	})
}

// TimeToLive sets how long after its start a [NonPersistent] flow is dropped, at
// whichever stage it has reached.
func TimeToLive(d time.Duration) SendOption {
	return flowOption(func(s *engine.Send) error {
		if s.TimeToLive = engine.Millis(d); d <= 0 || d > 24*time.Hour {
			return fmt.Errorf("TimeToLive(%v) must be positive, and a day at most", d)
		}
		return nil
	})
}

// A Trace is how much of its past a flow carries, for [Stage.Info] and for those
// who read its dead letters. It is bounded to the last 32 stages.
type Trace int

// The levels of Trace.
const (
	// TraceCompact keeps the ids of the stages. It is the default.
	TraceCompact = Trace(flow.TraceCompact)
	// TraceMinimal keeps nothing.
	TraceMinimal = Trace(flow.TraceMinimal)
	// TraceFull also keeps each stage's input and state, up to 4 KiB of each.
	TraceFull = Trace(flow.TraceFull)
)

func (t Trace) valid() bool { return t >= TraceCompact && t <= TraceFull }

// KeepTrace sets how much of its past the flow carries, in place of Config.Trace.
func KeepTrace(level Trace) SendOption {
	return flowOption(func(s *engine.Send) error {
		if s.Flow.Trace = flow.Trace(level); !level.valid() {
			return fmt.Errorf("KeepTrace(%d) is not a level", level)
		}
		return nil
	})
}

// InTx makes a send part of a transaction that the caller owns, on the database
// of the node's store. The flow starts if that commits, within about a second
// and usually far sooner. For a pgx.Tx, use postgres.InTx.
func InTx[T *sqlx.Tx | *sql.Tx](tx T) SendOption {
	return engine.SendFunc(func(s *engine.Send) error {
		if tx == nil {
			return errors.New("the transaction given to InTx is nil")
		}
		switch tx := any(tx).(type) {
		case *sqlx.Tx:
			s.CallersTx = tx
		case *sql.Tx:
			s.CallersTx = &sqlx.Tx{Tx: tx}
		}
		return nil
	})
}

// A NextOption adjusts the move to a stage that "takes" an input.
type NextOption interface {
	engine.NextOption
}

// Direct runs the next stage at once, in the same transaction and with no
// message. If it fails, both stages are rolled back and retried. Under a
// [RateLimit] it has no effect.
func Direct() NextOption { return engine.Direct{} }

// A Timer is both a [SendOption] and a [NextOption].
type Timer interface {
	SendOption
	NextOption
}

// After holds a send, or the move to a stage, back for d: from a millisecond to
// months. The timer is a row in the database, so it survives restarts, and any
// replica fires it. If d is not positive, there is no delay.
func After(d time.Duration) Timer { return engine.After(d) }
