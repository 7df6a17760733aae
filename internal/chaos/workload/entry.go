package workload

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
)

// An entry is the effect of one run.
type entry struct {
	flow    string
	outcome string
	took    []string
	gave    []string
	cents   int64 // added to some account
}

// take begins the entry of a run that got these tickets.
func take(flow string, tickets ...string) *entry { return &entry{flow: flow, took: tickets} }

// give returns the ticket for a message that the run sends.
func (e *entry) give() string {
	e.gave = append(e.gave, randomID())
	return e.gave[len(e.gave)-1]
}

func (e *entry) write(ctx context.Context, tx driver.Querier, stage string) error {
	account := 1 + rand.IntN(accounts)
	if e.cents != 0 {
		if _, err := tx.ExecContext(ctx, `UPDATE accounts SET balance = balance + $1 WHERE id = $2`, e.cents, account); err != nil {
			return err
		}
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO entries VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		e.flow, stage, e.outcome, strings.Join(e.took, " "), strings.Join(e.gave, " "), account, e.cents)
	return err
}

// ErrOnPurpose is the only error with which the workload uses up attempts.
var ErrOnPurpose = errors.New("failing on purpose")

// record writes a stage's entry, and then sometimes fails so that it must be
// rolled back.
func (e *entry) record(ctx context.Context, s *mats.Stage) error {
	if err := e.write(ctx, s.Tx(), s.Info().Stage); err != nil {
		return err
	}
	// Only the first attempts, so that no dead letter is the workload's doing.
	if s.Info().Attempt <= 2 && oneIn(300) {
		return ErrOnPurpose
	}
	return nil
}

// then records the entry, and only then makes the stage's outcome.
func then[T any](ctx context.Context, s *mats.Stage, e *entry, outcome func(T) (mats.Outcome, error), value T) (mats.Outcome, error) {
	if err := e.record(ctx, s); err != nil {
		return mats.Outcome{}, err
	}
	return outcome(value)
}

// decline is a failure that carries a ticket to the stage that handles it.
func decline(ticket string) *mats.Failure { return &mats.Failure{Code: "declined", Message: ticket} }

func randomID() string { return strconv.FormatUint(rand.Uint64(), 36) }

func oneIn(n int) bool { return rand.IntN(n) == 0 }
