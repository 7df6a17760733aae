package mats

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

const (
	defaultCallTimeout = 150 * time.Second
	maxPendingCalls    = 50_000
	replyPrefetch      = 256
)

// pendingCalls are the Calls that wait for a reply on the node's private queue.
type pendingCalls struct {
	// The queue is opened by the first Call, since many nodes never make one.
	open      sync.Once
	queue     string
	listening chan struct{}
	// cannotListen is set before listening is closed.
	cannotListen error

	mu      sync.Mutex
	waiting map[uuid.UUID]chan *flow.Envelope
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
	if err := n.listenForReplies(ctx); err != nil {
		return nil, err
	}

	s.ReplyTo = &flow.Frame{To: n.calls.queue, Private: true}
	answer, err := n.calls.add(s.Flow.ID)
	if err != nil {
		return nil, err
	}
	defer n.calls.take(s.Flow.ID)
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
		case <-stopping.Done():
			err = ErrNotRunning
		}
		if s.nonPersistent {
			return fmt.Errorf("no reply to the non-persistent flow %s, which may go on, or have expired or been lost: %w", s.Flow.ID, err)
		}
		return fmt.Errorf("no reply to flow %s, which goes on or is dead-lettered: %w", s.Flow.ID, err)
	}
	err = n.send(ctx, s)
	return reply, err
}

func (n *Node) takeAttachments(ctx context.Context, reply *flow.Envelope, into *map[string][]byte) (err error) {
	defer n.release(reply.Attachments)
	if into == nil {
		return nil
	}
	*into = make(map[string][]byte, len(reply.Attachments))
	for _, attachment := range reply.Attachments {
		if (*into)[attachment.Name], err = n.load(ctx, attachment); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) listenForReplies(ctx context.Context) error {
	c := &n.calls
	c.open.Do(func() {
		c.queue = n.app + "~replies." + uuid.NewString()
		c.listening = make(chan struct{})
		c.waiting = map[uuid.UUID]chan *flow.Envelope{}
		n.initiations.Go(n.receiveReplies)
	})
	select {
	case <-c.listening:
		return c.cannotListen
	case <-ctx.Done():
		return fmt.Errorf("open the reply queue: %w", errors.Join(ctx.Err(), n.conn.Health()))
	}
}

func (n *Node) receiveReplies() {
	c := &n.calls
	deliveries := make(chan driver.Delivery, replyPrefetch)
	source := driver.Source{Queue: driver.Queue{Name: c.queue, Kind: driver.Private}, Prefetch: replyPrefetch}
	consumer, err := n.conn.Consume(n.serving, source, deliveries)
	if err != nil {
		if n.serving.Err() != nil {
			err = ErrNotRunning
		}
		c.cannotListen = fmt.Errorf("open the reply queue: %w", err)
		close(c.listening)
		return
	}
	defer consumer.Cancel()
	close(c.listening)
	strays := outage.NewTracker(n.logger, "replies")
	for {
		select {
		case <-n.serving.Done():
			return
		case delivery := <-deliveries:
			delivery.Ack()
			reply, err := flow.Decode(delivery.Body)
			if strays.Report(err) != nil {
				continue
			}
			if answer := c.take(reply.Flow.ID); answer != nil {
				answer <- reply
			} else { // late, or a repeat
				n.release(reply.Attachments)
			}
		}
	}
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

func (c *pendingCalls) take(flowID uuid.UUID) chan<- *flow.Envelope {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := c.waiting[flowID]
	delete(c.waiting, flowID)
	return answer
}
