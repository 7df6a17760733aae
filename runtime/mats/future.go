package mats

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/mailbox"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

const (
	defaultCallTimeout = 150 * time.Second
	maxPendingCalls    = 50_000
	maxAbandonedCalls  = 4 * maxPendingCalls
)

var errReplyQueueLost = errors.New("the broker has lost the queue for this node's replies")

// pendingCalls are the Calls that wait for a reply on the node's private queue.
type pendingCalls struct {
	// The mailbox is opened by the first Call, since many nodes never make one.
	open    sync.Once
	mailbox *mailbox.Mailbox
	// lateSuccesses also counts those that came after a stage's timeout.
	lateSuccesses atomic.Int64

	mu      sync.Mutex
	waiting map[uuid.UUID]chan *flow.Envelope
	// abandoned are the Calls that gave up and have had no reply since, which tells a
	// late reply from a repeat. A full set takes the place of the earlier one.
	abandoned, abandonedEarlier map[uuid.UUID]bool
}

// call starts a flow, and returns the message that answers it.
func (n *Node) call(ctx context.Context, s *sending) (reply *flow.Envelope, err error) {
	switch {
	case ctx.Value(unitOfWorkKey{}) != nil || s.callersTx != nil:
		return nil, errors.New("a Call inside a transaction could never finish, since its request is sent only on commit; " +
			"use a stage that calls, or Request")
	case s.IdempotencyKey != "":
		return nil, errors.New("a Call cannot take an idempotency key, since a repeat would get no reply; use Send or Request")
	}
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultCallTimeout)
		defer cancel()
	}
	if err := n.admit(ctx); err != nil {
		return nil, err
	}
	defer n.initiations.Done()
	replies, err := n.listenForReplies(ctx)
	if err != nil {
		return nil, err
	}

	deadline, _ := ctx.Deadline()
	s.ReplyTo = flow.CallFrame(replies.Queue, deadline.UnixMilli())
	answer, err := n.calls.add(s.Flow.ID)
	if err != nil {
		return nil, err
	}
	defer func() {
		if reply == nil && !n.calls.abandon(s.Flow.ID) { // the reply came just as it gave up
			n.dropLateReply(<-answer)
		}
	}()
	attachments := s.replyAttachments
	s.replyAttachments = nil
	// Stop waits for the node's own workers, and it may be the one to answer them.
	stopping := n.serving
	if ctx.Value(workerOfKey{}) == n {
		stopping = n.intake
	}
	s.await = func(ctx context.Context) (err error) {
		select {
		case reply = <-answer:
			if err = n.takeAttachments(ctx, reply, attachments); err == nil && reply.Failure != nil {
				return new(Failure(*reply.Failure))
			}
			return err
		case <-ctx.Done():
			err = ctx.Err()
		case <-replies.Lost:
			err = errReplyQueueLost
		case <-stopping.Done():
			err = ErrNotRunning
		}
		if s.nonPersistent {
			return fmt.Errorf("no reply to the non-persistent flow %s, which may go on, or have expired or been lost: %w", s.Flow.ID, err)
		}
		return fmt.Errorf("no reply to flow %s, which goes on, has finished or is dead-lettered: %w", s.Flow.ID, err)
	}
	err = n.send(ctx, s)
	return reply, err
}

func (n *Node) takeAttachments(ctx context.Context, reply *flow.Envelope, into *map[string][]byte) error {
	defer n.keeper.Release(reply.Attachments)
	if into == nil {
		return nil
	}
	*into = make(map[string][]byte, len(reply.Attachments))
	for _, attachment := range reply.Attachments {
		err := outage.Retry(ctx, func() (err error) {
			(*into)[attachment.Name], err = n.load(ctx, attachment)
			if err != nil && (n.blobs == nil || !n.keeper.IsAway(ctx)) {
				return outage.Permanent(err)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) listenForReplies(ctx context.Context) (mailbox.Address, error) {
	c := &n.calls
	c.open.Do(func() {
		c.mailbox, c.waiting = mailbox.New(n.conn, n.app+"~replies.", ""), map[uuid.UUID]chan *flow.Envelope{}
		strays := outage.NewTracker(n.logger, "replies")
		n.initiations.Go(func() {
			c.mailbox.Run(n.serving, func(body []byte) { _ = strays.Report(n.receiveReply(body)) })
		})
	})
	address, err := c.mailbox.Address(ctx)
	switch {
	case err == nil:
		return address, nil
	case n.serving.Err() != nil:
		err = ErrNotRunning
	case ctx.Err() != nil:
		err = errors.Join(err, n.conn.Health())
	}
	return address, fmt.Errorf("open the reply queue: %w", err)
}

func (n *Node) receiveReply(body []byte) error {
	reply, err := flow.Decode(body)
	if err != nil {
		if answer, asked := control.AnswerWaiting(body, n.calls.isWaiting); asked {
			n.conn.Publish(n.alive, answer, func(error) {}) // the tool takes silence for no
			return nil
		}
		return err
	}
	switch answer, late := n.calls.take(reply.Flow.ID); {
	case answer != nil:
		answer <- reply
	case late:
		n.dropLateReply(reply)
	default: // a repeat
		n.keeper.Release(reply.Attachments)
	}
	return nil
}

func (n *Node) dropLateReply(reply *flow.Envelope) {
	if reply.Failure == nil {
		n.reportLateSuccess(reply)
	}
	n.keeper.Release(reply.Attachments)
}

// reportLateSuccess tells of work that took effect after its caller had given up on it.
func (n *Node) reportLateSuccess(reply *flow.Envelope) {
	n.logger.Warn("late success dropped: its caller had stopped waiting", append(logAttrs(reply), "from", reply.From)...)
	n.calls.lateSuccesses.Add(1)
}

func (c *pendingCalls) add(flowID uuid.UUID) (<-chan *flow.Envelope, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) >= maxPendingCalls {
		return nil, fmt.Errorf("%w: the limit is %d", ErrTooManyCalls, maxPendingCalls)
	}
	answer := make(chan *flow.Envelope, 1)
	c.waiting[flowID] = answer
	return answer, nil
}

// take returns where a flow's first reply goes, or that its Call has given up.
func (c *pendingCalls) take(flowID uuid.UUID) (answer chan<- *flow.Envelope, late bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if answer = c.waiting[flowID]; answer != nil {
		delete(c.waiting, flowID)
		return answer, false
	}
	late = c.abandoned[flowID] || c.abandonedEarlier[flowID]
	delete(c.abandoned, flowID)
	delete(c.abandonedEarlier, flowID)
	return nil, late
}

// abandon ends a Call's wait. It reports false if a reply has ended it already.
func (c *pendingCalls) abandon(flowID uuid.UUID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting[flowID] == nil {
		return false
	}
	delete(c.waiting, flowID)
	if c.abandoned == nil || len(c.abandoned) >= maxAbandonedCalls {
		c.abandoned, c.abandonedEarlier = map[uuid.UUID]bool{}, c.abandoned
	}
	c.abandoned[flowID] = true
	return true
}

func (c *pendingCalls) isWaiting(flowID uuid.UUID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.waiting[flowID] != nil
}
