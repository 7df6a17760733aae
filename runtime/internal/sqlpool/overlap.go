package sqlpool

import (
	"context"
	"errors"
	"slices"
	"time"
)

// A round trip costs both sides a wake-up, which is more than a short statement does. So under
// load a transaction leaves its commit to the next user of its session, who sends that
// together with its own first statement.

// offerTime is how long a commit waits for a transaction that has just been set going.
const offerTime = 2 * time.Millisecond

// ErrNotSent is the result of a commit that nobody has sent. Its owner still has to.
var ErrNotSent = errors.New("the commit was not sent")

// A Step is one statement of a commit.
type Step struct {
	SQL  string
	Args []any
}

// A Pending is a commit that has come with a session. Whoever has it must call Finish, once.
type Pending struct {
	// Ctx bounds the commit. The context of its sender must not.
	Ctx   context.Context
	Steps []Step

	// Finished, if its sender has set it, is called first by Finish.
	Finished func(error)

	result chan error
}

// Finish reports the result to the commit's owner. After an error the session is the owner's again.
func (p *Pending) Finish(err error) {
	if p.Finished != nil {
		p.Finished(err)
	}
	p.result <- err
}

// Offer passes the session on with its commit, to a transaction that is waiting with its first
// statement. If none is waiting and beginNext is set, it calls that and waits for a moment. Unless
// it returns an error, the commit has been made, and the session is no longer the caller's.
func (s *Session) Offer(ctx context.Context, steps func() []Step, beginNext func()) error {
	g := &s.pool.gate
	p := &Pending{Ctx: ctx, result: make(chan error, 1)}
	offered, kept := g.offer(s, beginNext != nil, func() { p.Steps, s.pending = steps(), p })
	if !offered {
		return ErrNotSent
	}
	if kept {
		beginNext()
		timer := time.NewTimer(offerTime)
		defer timer.Stop()
		select {
		case err := <-p.result:
			return err
		case <-timer.C:
		}
		if g.withdraw(s, p) {
			return ErrNotSent
		}
	}
	return <-p.result
}

// TakePending returns the commit that has come with the session, if any.
func (s *Session) TakePending() *Pending {
	p := s.pending
	s.pending = nil
	return p
}

// offer calls ready and hands the session to the first waiter, or keeps it for the next to come.
// It does neither if the first waiter cannot send a commit, since that one must have its turn.
func (g *gate) offer(sess *Session, mayKeep bool, ready func()) (offered, kept bool) {
	pool := g.db.Stats()
	if !g.reusable(sess, pool) {
		return false, false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.closed || g.places > g.limit(pool):
	case len(g.waiters) > 0 && g.waiters[0].sendsCommit:
		ready()
		g.wake(sess)
		return true, false
	case len(g.waiters) == 0 && mayKeep:
		ready()
		g.offered = append(g.offered, offer{sess, sess.pending})
		return true, true
	}
	return false, false
}

// An offer names its commit, because its session may be offered again with another.
type offer struct {
	sess   *Session
	commit *Pending
}

// withdraw reports whether the offer was still there.
func (g *gate) withdraw(sess *Session, commit *Pending) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.offered, offer{sess, commit})
	if i >= 0 {
		g.offered, sess.pending = slices.Delete(g.offered, i, i+1), nil
	}
	return i >= 0
}
