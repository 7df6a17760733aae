package workload

import (
	"context"
	"database/sql"
	"math/rand/v2"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
)

// eventTables number the events as their transactions commit. A deferred trigger runs
// while all of a transaction's locks are still held. It takes no lock of its own, so
// nothing but the runtime keeps two transactions apart.
const eventTables = `
	CREATE TABLE events (id bigserial, key text, flow text, kind text, detail text, expires timestamptz);
	CREATE TABLE commits (event bigint, position bigserial, at timestamptz DEFAULT clock_timestamp());
	CREATE FUNCTION number_event() RETURNS trigger LANGUAGE plpgsql AS
		'BEGIN INSERT INTO commits (event) VALUES (NEW.id); RETURN NULL; END';
	CREATE CONSTRAINT TRIGGER numbered AFTER INSERT ON events INITIALLY DEFERRED
		FOR EACH ROW EXECUTE FUNCTION number_event()`

// An event is something that has happened to a keyed flow. Package checker lists the kinds.
type event struct {
	kind, detail string
	expires      time.Time
}

func (e Errand) write(ctx context.Context, tx driver.Querier, events ...event) error {
	for _, v := range events {
		_, err := tx.ExecContext(ctx, `INSERT INTO events (key, flow, kind, detail, expires) VALUES ($1, $2, $3, $4, $5)`,
			e.Key, e.Flow, v.kind, v.detail, sql.NullTime{Time: v.expires, Valid: !v.expires.IsZero()})
		if err != nil {
			return err
		}
	}
	return nil
}

// record writes a stage's events. It then lingers, so that cancels meet stages that are
// running, and sometimes fails, so that they meet retries.
func (e Errand) record(ctx context.Context, s *mats.Stage, events ...event) error {
	if err := e.write(ctx, s.Tx(), events...); err != nil {
		return err
	}
	time.Sleep(rand.N(20 * time.Millisecond))
	if s.Info().Attempt == 1 && oneIn(100) {
		return ErrOnPurpose
	}
	return nil
}

// after records a stage's events, and only then makes its outcome.
func after[T any](ctx context.Context, s *mats.Stage, e Errand, outcome func(T) (mats.Outcome, error), value T, events ...event) (mats.Outcome, error) {
	if err := e.record(ctx, s, events...); err != nil {
		return mats.Outcome{}, err
	}
	return outcome(value)
}
