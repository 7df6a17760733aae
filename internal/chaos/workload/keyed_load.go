package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
)

const (
	orderedKeys, uniqueKeys = 24, 4
	// keyedWindow is about how many keyed flows are under way at once. Most keys then have
	// a queue, and some are free.
	keyedWindow = 3 * orderedKeys
	// cancelPause is the time between two cancels of one replica.
	cancelPause = 200 * time.Millisecond
)

func someKey() string {
	if oneIn(4) {
		return fmt.Sprint("unique-", rand.IntN(uniqueKeys))
	}
	return fmt.Sprint("ordered-", rand.IntN(orderedKeys))
}

func isUnique(key string) bool { return strings.HasPrefix(key, "unique-") }

// RunKeyed keeps keyed flows going until ctx ends. It sends a few with one key in a row,
// so that they may overtake each other.
func (l *Load) RunKeyed(ctx context.Context) {
	ways := []func(context.Context, Errand) error{l.requestInTransact, l.requestInOwnTx, l.requestWithKey, l.requestOnce}
	repeat(ctx, 100*time.Millisecond, func() (more bool, err error) {
		var unfinished int
		if err := l.db.GetContext(ctx, &unfinished, `SELECT count(*) FROM errands`); err != nil || unfinished >= keyedWindow {
			return false, err
		}
		key := someKey()
		for n := 1 + rand.IntN(3); n > 0 && err == nil; n-- {
			err = attempt(ctx, ways[rand.IntN(len(ways))], Errand{Key: key, Flow: randomID()})
		}
		return true, err
	})
}

func (l *Load) requestInTransact(ctx context.Context, e Errand) error {
	return l.node.Transact(ctx, func(ctx context.Context, tx mats.Tx) error { return l.requestIn(ctx, tx, e) })
}

func (l *Load) requestInOwnTx(ctx context.Context, e Errand) error {
	return l.inOwnTx(ctx, func(tx *sqlx.Tx) error { return l.requestIn(ctx, tx, e, mats.InTx(tx)) })
}

// requestIn sometimes fails after the send. No later request may then wait for this one.
func (l *Load) requestIn(ctx context.Context, tx driver.Querier, e Errand, options ...mats.SendOption) error {
	if err := e.open(ctx, tx, nil, false); err != nil {
		return err
	}
	if err := l.request(ctx, e, options...); err != nil {
		return err
	}
	if oneIn(10) {
		return ErrOnPurpose
	}
	return e.write(ctx, tx, event{kind: "sent"})
}

func (l *Load) requestWithKey(ctx context.Context, e Errand) error {
	if err := l.inOwnTx(ctx, func(tx *sqlx.Tx) error { return e.open(ctx, tx, new(time.Now().Add(patience)), true) }); err != nil {
		return err
	}
	return l.repeatRequest(ctx, e)
}

func (l *Load) repeatRequest(ctx context.Context, e Errand) error {
	for again := true; again; again = oneIn(5) {
		if err := l.request(ctx, e, mats.IdempotencyKey(e.Flow)); err != nil {
			return err
		}
	}
	return l.markSent(ctx, e)
}

// requestOnce has neither a transaction nor an idempotency key. After an error, the flow may
// or may not run.
func (l *Load) requestOnce(ctx context.Context, e Errand) error {
	if err := l.inOwnTx(ctx, func(tx *sqlx.Tx) error { return e.open(ctx, tx, new(time.Now().Add(patience)), false) }); err != nil {
		return err
	}
	if err := l.request(ctx, e); err != nil {
		return err
	}
	return l.markSent(ctx, e)
}

func (l *Load) request(ctx context.Context, e Errand, options ...mats.SendOption) error {
	to := l.bank.Ordered
	if isUnique(e.Key) {
		to = l.bank.Unique
	}
	return to.Request(ctx, e, ReplyToAnswer(answerState{Errand: e}), append(options, mats.TraceID(e.Flow))...)
}

// open writes down a request that is about to be sent. If it has not been by due, it is
// either repeated or given up.
func (e Errand) open(ctx context.Context, tx driver.Querier, due *time.Time, repeatable bool) error {
	if _, err := tx.ExecContext(ctx, `INSERT INTO errands VALUES ($1, $2, $3, $4)`, e.Key, e.Flow, due, repeatable); err != nil {
		return err
	}
	return e.write(ctx, tx, event{kind: "opened"})
}

func (l *Load) markSent(ctx context.Context, e Errand) error {
	return l.inOwnTx(ctx, func(tx *sqlx.Tx) error {
		if _, err := tx.ExecContext(ctx, `UPDATE errands SET due = NULL WHERE flow = $1`, e.Flow); err != nil {
			return err
		}
		return e.write(ctx, tx, event{kind: "sent"})
	})
}

// ResendKeyed is Resend for keyed flows.
func (l *Load) ResendKeyed(ctx context.Context) {
	repeat(ctx, time.Second, func() (bool, error) {
		var due []Errand
		err := l.db.SelectContext(ctx, &due, `
			WITH given_up AS (DELETE FROM errands WHERE due < now() AND NOT repeatable)
			SELECT key, flow FROM errands WHERE due < now() AND repeatable`)
		for i := 0; i < len(due) && err == nil; i++ {
			err = attempt(ctx, l.repeatRequest, due[i])
		}
		return false, err
	})
}

// Cancel cancels the flows of random keys until ctx ends. It is for the bank's node.
func (l *Load) Cancel(ctx context.Context) {
	repeat(ctx, cancelPause, func() (bool, error) { return false, attempt(ctx, l.cancel, someKey()) })
}

func (l *Load) cancel(ctx context.Context, key string) error {
	status, cancel := StatusOrdered, CancelOrdered
	if isUnique(key) {
		status, cancel = StatusUnique, CancelUnique
	}
	// By the time of the cancel, this flow may have made way for the next.
	live, err := status(ctx, l.node, key)
	cancelIn := func(ctx context.Context, tx driver.Querier, options ...mats.SendOption) error {
		if err := cancel(ctx, l.node, key, options...); err != nil {
			return err
		}
		if oneIn(10) {
			return ErrOnPurpose
		}
		return Errand{Key: key, Flow: live.TraceID}.write(ctx, tx, event{kind: "cancelled", detail: string(live.Activity)})
	}
	if err == nil && oneIn(2) {
		err = l.inOwnTx(ctx, func(tx *sqlx.Tx) error { return cancelIn(ctx, tx, mats.InTx(tx)) })
	} else if err == nil {
		err = l.node.Transact(ctx, func(ctx context.Context, tx mats.Tx) error { return cancelIn(ctx, tx) })
	}
	if errors.Is(err, mats.ErrNotLive) {
		return nil
	}
	return err
}
