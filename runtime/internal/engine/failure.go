package engine

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/attach"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/plain"
	"github.com/matsgen/matsgen/runtime/internal/txn"
	"github.com/matsgen/matsgen/runtime/internal/waits"
	"github.com/matsgen/matsgen/runtime/printable"
)

// maxTransientFailures is how many conflicts or lost connections in a row a message may
// meet, on a database that otherwise works, before they count as its own doing.
const maxTransientFailures = 10

// handleError acts on an error of the loop. If it returns one, the message is not at fault,
// and must be run again.
func (h *hostedStage) handleError(r *run, err error) error {
	defer h.endUncommitted(r, Aborted, err) // This does nothing if the run has used an attempt.
	if r.tx == nil || errors.Is(err, driver.ErrDuplicate) {
		return h.skip(r, err)
	}
	r.failed(err)
	if h.isAbandoned() || errors.Is(err, errNoPermit) || fault.IsTransient(err) && !h.countTransientFailure(r.message, err) {
		return err
	}
	if r.Lost() {
		return nil
	}
	// A repeat of a finished message may well fail, and an outage makes any stage fail. A
	// look in the inbox rules out both.
	if err := h.checkInbox(r.message); err != nil {
		return h.skip(r, err)
	}
	r.maybeDone = true // The commit of its retry may be left in doubt.
	return h.retryOrDeadLetter(r, fault.From(err))
}

// skip disposes of a message that decode or checkInbox has stopped. It returns an error of
// the database, which says nothing of the message.
func (h *hostedStage) skip(r *run, err error) error {
	switch {
	case r.in == nil:
		return h.deadLetter(r, fault.From(err))
	case errors.Is(err, errDropped):
		h.node.config.Logger.Debug(err.Error(), logAttrs(r.in)...)
		r.Ack()
	case errors.Is(err, driver.ErrDuplicate) && r.IsPlain():
		h.relay.Deliver(h.repeatReplies(r.message), r.Ack)
	case errors.Is(err, driver.ErrDuplicate):
		// Its blobs may be its own, as after a repeated send, or those that a crash kept
		// from being released.
		h.blobs.ReleaseRepeat(r.in, r.Ack)
	default:
		return err
	}
	return nil
}

func (h *hostedStage) isAbandoned() bool { return h.node.life.State() >= lifecycle.Disconnecting }

// countTransientFailure reports whether the message has had so many in a row that they must
// be its own doing. One counts only if the database takes other writes at that moment, so
// that an outage adds nothing, whenever it ends.
func (h *hostedStage) countTransientFailure(m *message, err error) (tooMany bool) {
	conflict := errors.Is(err, driver.ErrConflict)
	if !conflict && !errors.Is(err, fault.ErrDelayedByOutage) {
		_ = h.node.dbTracker.Report(err)
	}
	if errors.Is(err, driver.ErrRuntimeSQL) {
		return false
	}
	if !conflict && h.node.db.CheckWrites(h.node.life.Until(lifecycle.Disconnecting), h.inboxKey(m)) != nil {
		m.transientFailures = 0
		return false
	}
	m.transientFailures = (m.transientFailures + 1) % maxTransientFailures
	return m.transientFailures == 0
}

// retryOrDeadLetter counts a failed attempt.
func (h *hostedStage) retryOrDeadLetter(r *run, cause *fault.Fault) error {
	if r.tx.MetBlobOutage() { // It holds no worker meanwhile, since other messages need no blobs.
		return h.postpone(r, flow.WithAttempts(r.Headers, r.attempts), attach.OutagePause)
	}
	if cause.RetryAfter > 0 {
		return h.retryAfter(r, cause)
	}
	attempts := r.attempts + 1
	if attempts >= h.Retry.Attempts || cause.Reason.Final() {
		return h.deadLetter(r, cause)
	}
	pause := h.retryPause(attempts)
	if err := h.postpone(r, flow.WithAttempts(r.Headers, attempts), pause); err != nil {
		return err
	}
	h.node.config.Logger.Warn("stage failed; will retry", append(h.faultAttrs(r.message, cause), "delay", pause)...)
	h.endUncommitted(r, Retried, cause)
	return nil
}

// postpone has the message come again after a pause, with headers that count its attempts.
func (h *hostedStage) postpone(r *run, headers map[string]string, pause time.Duration) error {
	retry := txn.Message{Message: r.Message, Retried: r.in}
	retry.Headers = headers
	retry.Due, retry.Delay = h.node.db.Delay(pause)
	return h.replace(r, &retry, func(tx *txn.Tx, m waits.Message) error { return h.keys.KeepWon(tx, m, &retry) })
}

// deadLetter fails only for a message that has won a wait.
func (h *hostedStage) deadLetter(r *run, cause *fault.Fault) error {
	config := &h.node.config
	label := flow.Cause{Stage: h.id, Reason: cause.Reason, Error: cause.Error(), Attempts: r.attempts + 1, App: config.App, At: h.node.now()}
	if r.in != nil {
		label.TraceID, label.Caller = r.in.Flow.TraceID, r.in.Callers().Keyed
	}
	var others []driver.Message
	if r.IsPlain() {
		label.TraceID, others = plain.TraceID(&r.Message), h.refusalReplies(r, cause)
	}
	if (r.in != nil || r.IsPlain()) && cause.Reason == flow.ReasonUndecodable && !errors.Is(r.refusal, plain.ErrNoID) { // The decoder may quote a value, which logs must not.
		cause = fault.Errorf(cause.Reason, "the message does not fit the stage's types; its dead letter says how")
	}
	letter := txn.Message{Message: r.Message}
	letter.Headers, letter.To = label.Headers(r.Headers), driver.Queue{Name: flow.DeadLetterQueue(h.id)}
	if r.in == nil {
		parts := splitLetter(letter.Message, h.conn.Limits().BodySize)
		letter.Message, others = parts[0], append(others, parts[1:]...)
	}
	err := h.replace(r, &letter, func(tx *txn.Tx, m waits.Message) error {
		return h.keys.Unpark(tx, m, h.inboxKey(r.message), &letter.Message)
	}, others...)
	if err != nil && !errors.Is(err, ErrCommitUnknown) { // It is better told of twice than never.
		return err
	}
	config.Logger.Error("stage failed; message dead-lettered", append(h.faultAttrs(r.message, cause), "queue", config.Prefix+letter.To.Name)...)
	if r.observer == nil { // It never ran.
		r.observer = h.observe(r.message)
	}
	h.endUncommitted(r, DeadLettered, cause)
	return err
}

// splitLetter cuts the dead letter of an unreadable message into letters that the broker takes. The
// sender may have used the room that a letter needs for its headers.
func splitLetter(letter driver.Message, size int) (parts []driver.Message) {
	if len(letter.Body) <= size {
		return []driver.Message{letter}
	}
	bodies := slices.Collect(slices.Chunk(letter.Body, size))
	for i, body := range bodies {
		part := letter
		part.Body, part.Headers = body, maps.Clone(letter.Headers)
		part.Headers[flow.HeaderError] += fmt.Sprintf("; this letter holds part %d of %d of its body", i+1, len(bodies))
		parts = append(parts, part)
	}
	return parts
}

// replace commits a retry or a dead letter, with any messages that go with it, and acknowledges the
// message once that is safe. If the message has won a wait, updateWait comes first.
func (h *hostedStage) replace(r *run, with *txn.Message, updateWait func(*txn.Tx, waits.Message) error, others ...driver.Message) error {
	tx := h.txns.Begin(time.Time{})
	defer tx.Rollback()
	if r.wonWait {
		if err := updateWait(tx, r.forWait(false)); errors.Is(err, waits.ErrOver) {
			return err
		} else if err != nil {
			return h.node.dbTracker.Report(err)
		}
	}
	tx.Add(*with)
	for _, m := range others {
		tx.Add(txn.Message{Message: m})
	}
	err := tx.Commit(txn.Options{AtLeastOnce: true, Ack: r.Ack})
	if errors.Is(err, driver.ErrUnavailable) {
		return fmt.Errorf("%w: %w", ErrCommitUnknown, h.node.dbTracker.Report(err))
	}
	return err
}

func (h *hostedStage) faultAttrs(m *message, cause *fault.Fault) []any {
	attrs := []any{"stage", h.id}
	if m.in != nil {
		attrs = logAttrs(m.in)
	}
	return append(attrs, "attempt", m.attempts+1, "reason", string(cause.Reason), "error", printable.Cut(cause.Error(), 4<<10))
}
