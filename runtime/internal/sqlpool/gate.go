package sqlpool

import (
	"context"
	"database/sql"
	"slices"
	"sync"
	"time"
)

const (
	// unlimitedPoolTxs bounds the transactions on a pool that has no limit.
	unlimitedPoolTxs = 16
	// keepBegun is how long a transaction begun in advance waits for a user.
	keepBegun = 10 * time.Millisecond
	// keepIdle is how long a connection is kept from a pool that would close it.
	keepIdle = time.Second
	// maxHold sends even a busy connection back now and then, so that the pool's
	// limit on its lifetime applies.
	maxHold = 5 * time.Second
)

// A gate admits transactions in order of arrival, and fewer than the pool has
// connections: one that needs a second connection can then always get it. It
// also passes sessions from one transaction to the next.
type gate struct {
	db           *sql.DB
	singleWriter bool
	// keepsIdle says that a connection which db closes would have to be made anew.
	keepsIdle bool

	mu      sync.Mutex
	places  int        // taken by transactions and by kept sessions
	kept    []*Session // a stack, so that a surplus expires
	offered []offer    // in order of arrival
	waiters []waiter
	ahead   int // how many of the waiters have passed the others
	closed  bool
}

// A waiter is a transaction that has yet to get a place.
type waiter struct {
	turn chan *Session
	// sendsCommit says that it takes a session with a pending commit.
	sendsCommit bool
}

// limit follows the pool, which its owner may resize at any time.
func (g *gate) limit(pool sql.DBStats) int {
	switch {
	case g.singleWriter:
		return 1
	case pool.MaxOpenConnections == 0:
		return unlimitedPoolTxs
	}
	return max(1, pool.MaxOpenConnections-1)
}

// enter waits for a place, which may come with a session. With ahead, it passes
// the waiters that came without.
func (g *gate) enter(ctx context.Context, ahead, sendsCommit bool) (*Session, error) {
	limit := g.limit(g.db.Stats())
	g.mu.Lock()
	switch {
	case g.closed:
		g.mu.Unlock()
		return nil, errClosed
	case len(g.offered) > 0 && sendsCommit && len(g.waiters) == 0:
		sess := g.offered[0].sess
		g.offered = slices.Delete(g.offered, 0, 1)
		g.mu.Unlock()
		return sess, nil
	case len(g.kept) > 0 && g.places <= limit: // After the pool has shrunk, they have to expire.
		sess := g.takeKept(len(g.kept) - 1)
		g.mu.Unlock()
		return sess, nil
	}
	w := waiter{make(chan *Session, 1), sendsCommit}
	if ahead {
		g.waiters = slices.Insert(g.waiters, g.ahead, w)
		g.ahead++
	} else {
		g.waiters = append(g.waiters, w)
	}
	g.admit(limit)
	g.mu.Unlock()

	select {
	case sess := <-w.turn:
		return sess, nil
	case <-ctx.Done():
	}
	g.mu.Lock()
	i := slices.Index(g.waiters, w)
	if i >= 0 {
		g.waiters = slices.Delete(g.waiters, i, i+1)
		if ahead {
			g.ahead--
		}
	}
	g.mu.Unlock()
	if i >= 0 {
		return nil, ctx.Err()
	}
	if sess := <-w.turn; sess != nil && sess.pending != nil {
		sess.TakePending().Finish(ErrNotSent)
	} else {
		g.leave(sess)
	}
	return nil, ctx.Err()
}

// leave gives up a place, together with its session if it has one.
func (g *gate) leave(sess *Session) {
	pool := g.db.Stats()
	if sess != nil {
		if g.pass(sess, pool) {
			return
		}
		sess.close()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.places--
	g.admit(g.limit(pool))
}

// WantsChain reports whether the transaction that is about to end should begin the
// next. more says that the caller expects one.
func (s *Session) WantsChain(more bool) bool {
	g := &s.pool.gate
	if !g.reusable(s, g.db.Stats()) {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return more || len(g.waiters) > 0
}

// reusable is false on a pool of one, where everyone else needs that connection.
func (g *gate) reusable(sess *Session, pool sql.DBStats) bool {
	return !sess.dropped && !g.singleWriter && pool.MaxOpenConnections != 1 && time.Since(sess.taken) < maxHold
}

// pass hands a session and its place to a waiter, or keeps them for the next to
// come. It reports whether it did either.
func (g *gate) pass(sess *Session, pool sql.DBStats) bool {
	if !g.reusable(sess, pool) {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.closed || g.places > g.limit(pool):
		return false
	case len(g.waiters) > 0:
		g.wake(sess)
	case sess.InTx():
		g.keep(sess, keepBegun)
	case pool.MaxIdleClosed > 0 && g.keepsIdle:
		// The pool keeps too few idle connections for this load: 2, by default.
		g.keep(sess, keepIdle)
	default:
		return false
	}
	return true
}

// expire runs when a session has been kept for long enough.
func (g *gate) expire(sess *Session) {
	g.mu.Lock()
	i := slices.Index(g.kept, sess)
	if i >= 0 {
		g.takeKept(i)
	}
	g.mu.Unlock()
	switch {
	case i < 0: // taken just in time
	case sess.InTx():
		sess.Rollback()
		sess.Release()
	default:
		sess.close()
		g.leave(nil)
	}
}

func (g *gate) close() {
	g.mu.Lock()
	g.closed = true
	kept := slices.Clone(g.kept)
	g.mu.Unlock()
	for _, sess := range kept {
		g.expire(sess)
	}
}

// The methods below need g.mu held.

func (g *gate) admit(limit int) {
	for len(g.waiters) > 0 && g.places < limit {
		g.places++
		g.wake(nil)
	}
}

func (g *gate) wake(sess *Session) {
	g.waiters[0].turn <- sess
	g.waiters, g.ahead = g.waiters[1:], max(0, g.ahead-1)
}

func (g *gate) keep(sess *Session, d time.Duration) {
	g.kept = append(g.kept, sess)
	sess.expiry = time.AfterFunc(d, func() { g.expire(sess) })
}

func (g *gate) takeKept(i int) *Session {
	sess := g.kept[i]
	g.kept = slices.Delete(g.kept, i, i+1)
	sess.expiry.Stop()
	return sess
}
