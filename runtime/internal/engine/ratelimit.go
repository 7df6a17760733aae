package engine

import (
	"errors"

	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/ratelimit"
	"github.com/matsgen/matsgen/runtime/internal/worker"
)

var errNoPermit = errors.New("it waits for the stage's rate limit, and runs again")

// A pacer keeps a stage to its RateLimit. A message waits for a permit before its transaction
// begins, and uses it as the stage's function is called. A nil pacer lets everything run.
type pacer struct {
	stage   *hostedStage
	limiter *ratelimit.Limiter
}

// A permitState is where a message stands with its stage's pacer.
type permitState uint8

const (
	permitUnasked permitState = iota
	// permitNeeded says that an earlier run has got as far as the stage's function.
	permitNeeded
	permitReserved
)

func newPacer(h *hostedStage) *pacer {
	if h.RateLimit.Runs == 0 {
		return nil
	}
	n := h.node
	return &pacer{h, ratelimit.New(ratelimit.Config{
		Limit: h.RateLimit, Prefix: n.config.Prefix, Stage: h.id, Settings: n.db.Settings(), Database: n.dbTracker,
		Clock: n.config.Clock, Life: n.life.Until(lifecycle.Closing), Deterministic: n.config.Deterministic,
		Suspend: func(on bool) { h.pool.SetSuspended(worker.RateLimited, on) },
	})}
}

// awaitPermit waits until a message may run. It gives the message back instead, and reports false,
// if the stage is suspended, paused or stopped first.
func (p *pacer) awaitPermit(m *message) bool {
	if p == nil || m.permit == permitReserved || m.permit == permitUnasked && p.mayCallNothing(m) || p.reserve(m) > 0 {
		return true
	}
	if !m.Lost() {
		m.GiveBack()
	}
	return false
}

// mayCallNothing reports whether a message may well be only collected, parked or passed on.
// It then tries without a permit, and is rolled back if it turns out to need one.
func (p *pacer) mayCallNothing(m *message) bool {
	h := p.stage
	if m.Returns > 0 { // It may kill the process, and so must not be decoded yet.
		return false
	}
	if h.decode(m) != nil {
		return true
	}
	in := m.in
	return in.Return.Branches > 0 || in.Turn != nil || h.keyRule != nil && !in.IsForWait() ||
		in.Abort != nil || in.Failure != nil && !h.handler.Catches
}

// awaitPermits waits until the first messages of a batch may run, and returns how many. It leaves
// a single one to awaitPermit.
func (p *pacer) awaitPermits(batch []*message) int {
	if p == nil || len(batch) == 1 {
		return len(batch)
	}
	return max(1, p.reserve(batch...))
}

func (p *pacer) reserve(messages ...*message) int {
	n := p.limiter.Reserve(p.stage.pool.Context(), len(messages))
	for _, m := range messages[:n] {
		m.permit = permitReserved
	}
	return n
}

// use reports whether the stage's function may be called for a message now.
func (p *pacer) use(m *message) bool {
	if p == nil {
		return true
	}
	reserved := m.permit == permitReserved
	m.permit = permitNeeded
	return p.limiter.Use(reserved)
}

// release frees the permits that messages have not used.
func (p *pacer) release(messages ...*message) {
	if p == nil {
		return
	}
	for _, m := range messages {
		if m.permit == permitReserved {
			m.permit = permitUnasked
			p.limiter.Release()
		}
	}
}

// adjust makes a Direct move an ordinary one, since the next stage has to be able to wait for
// its own permit outside a transaction.
func (p *pacer) adjust(decision flow.Decision) flow.Decision {
	if next, moves := decision.(flow.Next); moves && p != nil {
		next.Direct = false
		return next
	}
	return decision
}
