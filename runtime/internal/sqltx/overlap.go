package sqltx

import (
	"context"
	"errors"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/sqlpool"
)

// This file decides which transactions share a round trip; see [sqlpool.Session.Offer].

const (
	// promptly is how soon a transaction must have come to its first statement for the next
	// of its stage to be waited for.
	promptly = time.Millisecond
	// maxOfferBytes keeps a large commit from holding up another transaction.
	maxOfferBytes = 64 << 10
	// overlapPause follows ErrCannotOverlap.
	overlapPause = time.Second
)

// ErrCannotOverlap is sqlpool.ErrNotSent from a sender that will do no better next time.
var ErrCannotOverlap = errors.Join(sqlpool.ErrNotSent, errors.New("the connection or the statement does not allow it"))

func (t *tx) Overlap(beginNext func()) { t.beginNext = beginNext }

// The methods below need t.mu held.

// offerCommit returns sqlpool.ErrNotSent unless another transaction has sent the commit.
func (t *tx) offerCommit(ctx context.Context, changes driver.Changes, more bool) error {
	m, size := t.manager, 0
	for i := range changes.Outbox {
		size += changes.Outbox[i].Message.Size()
	}
	// Nothing that the stage has set may reach the other before the commit has failed over it.
	if !t.couldSendCommit || t.history.changedSetting || size > maxOfferBytes || time.Now().UnixNano() < m.overlapPausedUntil.Load() {
		return sqlpool.ErrNotSent
	}
	beginNext := t.beginNext
	if !more || t.waitBegan.Load().Sub(t.created) > promptly {
		beginNext = nil
	}
	err := t.sess.Offer(ctx, func() []sqlpool.Step { return m.Committer.Steps(changes) }, beginNext)
	if err == nil {
		t.sess = nil
	} else if errors.Is(err, ErrCannotOverlap) {
		m.overlapPausedUntil.Store(time.Now().Add(overlapPause).UnixNano())
	}
	return err
}

// sendWithCommit tries to send the transaction's first statement behind another's commit. It
// reports false if the statement has not run, and may then have left the transaction a session.
func (t *tx) sendWithCommit(ctx context.Context, s Statement, send Sender) (sent bool, err error) {
	t.couldSendCommit = s.CanSendCommit && t.opening == "" && t.lockWait == 0 && replayOf(ctx) == nil && !t.manager.Pool.Route.Load().Pooled
	if !t.couldSendCommit {
		return false, nil
	}
	if err := t.acquire(ctx, true); err != nil {
		return false, err
	}
	if s.Commit = t.sess.TakePending(); s.Commit == nil {
		return false, nil
	}

	// Until that commit is through, the statement is still waiting for its connection.
	var committed, gaveUp bool
	t.waitEnded.Store(nil)
	resume := driver.PauseTimeLimits(ctx)
	s.Commit.Finished = func(err error) {
		committed, gaveUp = err == nil, ctx.Err() != nil
		t.begun.Store(committed)
		t.waitEnded.Store(new(time.Now()))
		resume()
	}
	result := sqlpool.ErrNotSent // if the sender panics
	defer func() {
		if !committed {
			t.sess = nil
			s.Commit.Finish(result)
			if ctx.Err() != nil {
				err = sqlpool.Busy(ctx)
			}
		}
	}()
	s.Opening, t.sess.Began = []string{t.manager.Dialect.Begin}, time.Now()
	switch result = send(ctx, t.sess.Conn, s); {
	case !committed:
		return false, nil
	case gaveUp && result != nil:
		return false, sqlpool.Busy(ctx)
	}
	return true, result
}
