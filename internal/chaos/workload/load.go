package workload

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/jmoiron/sqlx"
	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
)

const (
	// Window is how many flows are usually under way at once. It leaves room for
	// those that a fault holds up, so that the load goes on beside them.
	Window = 600

	starters   = 16
	startBatch = 64
	patience   = 3 * time.Second // with one attempt to start a flow
)

// Backlog counts the flows that have not finished, and those of them that a
// teller has still to send. db is the teller's.
func Backlog(ctx context.Context, db *sqlx.DB) (unfinished, unsent int, err error) {
	err = db.QueryRowContext(ctx, `
		SELECT count(*), count(resend_at) FROM (SELECT resend_at FROM pending UNION ALL SELECT due FROM errands) flows`).Scan(&unfinished, &unsent)
	return unfinished, unsent, err
}

// A Load starts flows from one replica of the teller, or cancels them from one of the bank.
type Load struct {
	node *mats.Node
	db   *sqlx.DB
	bank *BankClient
}

// NewLoad returns the load for a node and its database.
func NewLoad(node *mats.Node, db *sqlx.DB) *Load {
	return &Load{node: node, db: db, bank: NewBankClient(node)}
}

// Run keeps about window flows under way until ctx ends.
func (l *Load) Run(ctx context.Context, window int) {
	repeat(ctx, 100*time.Millisecond, func() (more bool, err error) {
		if unfinished, _, err := Backlog(ctx, l.db); err != nil || unfinished >= window {
			return false, err
		}
		batch, ctx := errgroup.WithContext(ctx)
		batch.SetLimit(starters)
		for range startBatch {
			p := Payment{Flow: randomID(), Ticket: randomID(), Cents: 1 + rand.Int64N(1000), Await: !oneIn(3)}
			batch.Go(func() error { return attempt(ctx, l.someWay(), p) })
		}
		err = batch.Wait()
		return err == nil, err
	})
}

// someWay favours the cheapest way to start a flow.
func (l *Load) someWay() func(context.Context, Payment) error {
	switch rand.IntN(8) {
	case 0:
		return l.startInOwnTx
	case 1:
		return l.startWithKey
	}
	return l.startInTransact
}

// Resend repeats, until ctx ends, the sends that failed or whose process died.
// It never repeats one known to have returned nil, which would hide a loss.
func (l *Load) Resend(ctx context.Context) {
	repeat(ctx, time.Second, func() (bool, error) {
		var due []Payment
		err := l.db.SelectContext(ctx, &due, `SELECT flow, ticket, cents, await FROM pending WHERE resend_at < now()`)
		for i := 0; i < len(due) && err == nil; i++ {
			err = attempt(ctx, l.sendWithKey, due[i])
		}
		return false, err
	})
}

// repeat calls work until ctx ends, and pauses unless there is more to do.
func repeat(ctx context.Context, pause time.Duration, work func() (more bool, err error)) {
	for ctx.Err() == nil {
		more, err := work()
		if err != nil {
			slog.Info("could not start or cancel a flow", "error", err)
			time.Sleep(4 * pause)
		} else if !more {
			time.Sleep(pause)
		}
	}
}

func attempt[T any](ctx context.Context, try func(context.Context, T) error, input T) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := try(ctx, input); !errors.Is(err, ErrOnPurpose) {
		return err
	}
	return nil
}

func (l *Load) startInTransact(ctx context.Context, p Payment) error {
	return l.node.Transact(ctx, func(ctx context.Context, tx mats.Tx) error {
		return l.openAndSend(ctx, tx, "Transact", p)
	})
}

func (l *Load) startInOwnTx(ctx context.Context, p Payment) error {
	return l.inOwnTx(ctx, func(tx *sqlx.Tx) error { return l.openAndSend(ctx, tx, "InTx", p, mats.InTx(tx)) })
}

// startWithKey sends outside any transaction, so it first writes down that it must.
func (l *Load) startWithKey(ctx context.Context, p Payment) error {
	resendAt := time.Now().Add(patience)
	if err := l.inOwnTx(ctx, func(tx *sqlx.Tx) error { return open(ctx, tx, "IdempotencyKey", p, &resendAt) }); err != nil {
		return err
	}
	return l.sendWithKey(ctx, p)
}

func (l *Load) sendWithKey(ctx context.Context, p Payment) error {
	for again := true; again; again = oneIn(20) { // like a user who clicks twice
		if err := l.send(ctx, p, mats.IdempotencyKey(p.Flow)); err != nil {
			return err
		}
	}
	_, err := l.db.ExecContext(ctx, `UPDATE pending SET resend_at = NULL WHERE flow = $1`, p.Flow)
	return err
}

// openAndSend sometimes fails after the send, which must then come to nothing.
func (l *Load) openAndSend(ctx context.Context, tx driver.Querier, way string, p Payment, options ...mats.SendOption) error {
	if err := open(ctx, tx, way, p, nil); err != nil {
		return err
	}
	if err := l.send(ctx, p, options...); err != nil {
		return err
	}
	if oneIn(50) {
		return ErrOnPurpose
	}
	return nil
}

func (l *Load) send(ctx context.Context, p Payment, options ...mats.SendOption) error {
	options = append(options, mats.TraceID(p.Flow))
	// The amount decides, so that a repeated send goes the same way.
	to := l.bank.Transfer
	switch p.Cents % 16 {
	case 0:
		to = l.bank.Split
	case 1:
		options = append(options, mats.Interactive())
	}
	if p.Await {
		return to.Request(ctx, p, ReplyToDone(doneState{Flow: p.Flow, Cents: p.Cents}), options...)
	}
	return l.bank.Transfer.Send(ctx, p, options...)
}

func (l *Load) inOwnTx(ctx context.Context, work func(*sqlx.Tx) error) error {
	tx, err := l.db.BeginTxx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback() // fails only on a lost connection, which rolls back too
		return err
	}
	return tx.Commit()
}

// open writes a flow's first entry. The flow exists if and only if that commits.
func open(ctx context.Context, tx driver.Querier, way string, p Payment, resendAt *time.Time) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO pending VALUES ($1, $2, $3, $4, $5)`, p.Flow, p.Ticket, p.Cents, p.Await, resendAt)
	if err != nil {
		return err
	}
	e := entry{flow: p.Flow, gave: []string{p.Ticket}}
	return e.write(ctx, tx, way)
}
