// Package keys has the flows of an endpoint take turns by key, and finds and cancels them.
//
// A key that is in use has a row. It names the wait that the live flow is parked in, and
// numbers the requests that wait for their turn, which are parked too. Every change to a key
// locks its row. Where a wait is locked as well, the wait comes first.
package keys

import (
	"context"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/txn"
	"github.com/matsgen/matsgen/runtime/internal/waits"
)

// A Rule says how the requests of one endpoint are keyed.
type Rule struct {
	// KeyOf returns the key in a request.
	KeyOf func(*flow.Envelope) (string, error)
	// Unique refuses a request whose key is live, where it would otherwise wait.
	Unique bool
}

// A Table is the keys of one node's database. It stands in front of its waits, and passes
// on all that has no key.
type Table struct {
	Waits *waits.Table
	// BusyRefusal hears of each request that is refused because its key is live.
	BusyRefusal func(*flow.Envelope)
	// StillEarly hears, at growing intervals, of each request whose predecessor has not come.
	StillEarly func(*flow.Envelope)
}

// Claim is [waits.Table.Claim], which also admits a request to a stage that has a rule. The
// claim has no input if the request must wait for its turn.
func (t *Table) Claim(ctx context.Context, tx *txn.Tx, m waits.Message, rule *Rule) (waits.Claim, error) {
	switch {
	case m.IsForWait() && m.Turn != nil:
		return waits.Claim{}, t.withKey(ctx, tx, use{m.To, m.Turn.Key, uuid.Nil, !m.InBatch}, func(k *key) error {
			return k.recheck(m.Envelope, func(request *flow.Envelope) { tx.OnCommit(func() { t.StillEarly(request) }) })
		})
	case m.IsForWait() || rule == nil || m.Failure != nil && m.Turn == nil: // A failure in place of a request has no key.
		return t.Waits.Claim(ctx, tx, m)
	case m.Abort != nil && m.Failure == nil: // It ends a dead flow, and must not start one anew if that is over.
		return t.Waits.Claim(ctx, tx, t.asAnswer(m))
	}
	request, err := rule.keyed(m.Envelope)
	if err != nil {
		return waits.Claim{}, err
	}
	var verdict admission
	answer := t.asAnswer(m)
	if !m.InBatch && t.takeFree(ctx, request, answer.Return.Wait) {
		return waits.Claim{Input: request, Won: true, Wait: answer.Return.Wait, Ended: &driver.Wait{ID: answer.Return.Wait}}, nil
	}
	if err := t.withKey(ctx, tx, use{m.To, request.Key, answer.Return.Wait, !m.InBatch}, func(k *key) (err error) {
		verdict, err = k.admit(request, answer.Return.Wait, rule.Unique)
		return err
	}); err != nil {
		return waits.Claim{}, err
	}
	switch verdict {
	case live: // That is committed before the stage runs, so no other request waits for a lock.
		return t.Waits.Claim(ctx, tx, answer)
	case liveAlready:
		tx.Restart() // A cancel locks the wait and then the key, so the key must be let go.
		tx.ReadCommitted()
		claim, err := t.Waits.Claim(ctx, tx, answer)
		if err == nil && !claim.Won {
			err = driver.ErrDuplicate
		} else if err == nil && m.PlainCaller() != nil { // A client that sends again waits at its new address.
			claim.Input.Stack = m.Stack
		}
		return claim, err
	case busy:
		refused := *m.Envelope
		refused.Abort = &flow.Failure{Code: flow.CodeBusy, Message: m.To + " already has a live flow for this key"}
		tx.OnCommit(func() { t.BusyRefusal(request) })
		return waits.Claim{Input: &refused}, nil
	}
	tx.KeepBlobs(m.Envelope, m.Attachments)
	return waits.Claim{}, nil
}

// keyed returns a request as the first message of a keyed flow. One that cannot be read goes
// by its sender's word, so that it keeps its place, and dies in its turn.
func (r *Rule) keyed(e *flow.Envelope) (*flow.Envelope, error) {
	request := *e
	name, err := r.KeyOf(e)
	if err != nil && e.Turn != nil {
		name, err = e.Turn.Key, nil
	}
	if err == nil {
		err = flow.CheckKey(name)
	}
	if err != nil {
		return nil, fault.From(err)
	}
	if request.Key = name; r.Unique || e.Turn != nil && e.Turn.Key != name {
		request.Turn = nil // Its predecessor may have another key here, and would not let it in.
	}
	return &request, nil
}

// asAnswer returns a request as the answer to the wait that it is parked in while its first
// stage runs. Any other message is an answer already.
func (t *Table) asAnswer(m waits.Message) waits.Message {
	if !m.IsForWait() {
		answer := *m.Envelope
		answer.Turn, answer.Return.Wait = nil, derive(m.ID, t.Waits.Prefix+m.To)
		m.Envelope = &answer
	}
	return m
}

// KeepWon is as for [waits.Table], for a message that Claim has let in.
func (t *Table) KeepWon(tx *txn.Tx, m waits.Message, retry *txn.Message) error {
	return t.Waits.KeepWon(tx, t.asAnswer(m), retry)
}

// Unpark is as for [waits.Table], for a message that Claim has let in.
func (t *Table) Unpark(tx *txn.Tx, m waits.Message, inbox driver.InboxKey, letter *driver.Message) error {
	return t.Waits.Unpark(tx, t.asAnswer(m), inbox, letter)
}

// Finish is [waits.Table.ClaimHeld] and [waits.Table.Finish]. It also moves a keyed flow's key to
// its next wait or, if there is none, gives the key to the next request.
func (t *Table) Finish(ctx context.Context, tx *txn.Tx, claim waits.Claim, next *flow.Wait) error {
	next, err := t.Waits.ClaimHeld(ctx, tx, next)
	if err != nil {
		return err
	}
	keyed := claim.Won && claim.Input.Key != ""
	if keyed && next == nil && claim.Ended != nil {
		if freed, err := t.end(tx, claim); freed || err != nil {
			return err
		}
	} else if err := t.Waits.Finish(tx, claim, next); err != nil || !keyed {
		return err
	}
	return t.withKey(ctx, tx, use{stage: claim.Input.To, key: claim.Input.Key}, func(k *key) error { return k.move(claim.Wait, next) })
}

// A use names a key, and says how it is about to be changed.
type use struct {
	stage, key string
	// expected is as for [key.update].
	expected uuid.UUID
	// first says that the transaction is unused, and will run no application code as it is.
	first bool
}

// withKey runs change on a locked key, in one of the node's transactions, and sends what follows.
func (t *Table) withKey(ctx context.Context, tx *txn.Tx, u use, change func(*key) error) error {
	store, err := t.Waits.Database.Store()
	if err != nil {
		return fault.Refusef("a keyed flow %w", err)
	}
	if u.first {
		tx.ReadCommitted()
	}
	var k *key
	err = tx.Use(func(ctx context.Context, q driver.Querier) error {
		k = &key{ctx: ctx, q: q, store: store, waits: t.Waits, endpoint: flow.EndpointOf(u.stage), seesLatest: u.first}
		return k.update(u.key, u.expected, change)
	})
	for i := 0; err == nil && i < len(k.sent); i++ {
		if _, err := tx.Send(ctx, k.sent[i]); err != nil {
			return fault.From(err)
		}
	}
	return err
}
