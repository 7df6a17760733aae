package rabbit

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	lockInterval = time.Second
	// probesPerTimeout keeps a stuck publishing connection from delaying a takeover
	// by the whole timeout.
	probesPerTimeout = 6
)

// A lock is an exclusive queue, which the broker lets one connection declare
// and deletes when that connection ends. A conn's consumers share each lock.
type lock struct {
	conn *conn
	name string

	turn    chan struct{} // holds a token during an attempt, and guards the rest
	holder  *session      // ours that took the lock; it may have ended
	unsure  bool          // a declaration went unanswered, so the queue may be ours
	retryAt time.Time
}

func (c *conn) lock(name string) *lock {
	l, _ := c.receiver.locks.LoadOrStore(name, &lock{conn: c, name: name, turn: make(chan struct{}, 1)})
	return l.(*lock)
}

// try takes the lock for s if it can. If not, it says when to try again.
func (l *lock) try(ctx context.Context, s *session) (held bool, retryAt time.Time, err error) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return false, retryAt, context.Cause(ctx)
	}
	if l.holder != s && !time.Now().Before(l.retryAt) {
		if err := l.take(ctx, s); err != nil {
			return false, retryAt, fmt.Errorf("lock %s: %w", l.name, err)
		}
	}
	return l.holder == s, l.retryAt, nil
}

// take returns nil also when another has the lock.
func (l *lock) take(ctx context.Context, s *session) error {
	if l.unsure || !l.seemsTaken(ctx) {
		if err := ctx.Err(); err != nil {
			return err
		}
		err := s.withChannel(ctx, func(channel *amqp.Channel) error {
			_, err := channel.QueueDeclare(lockName(l.conn.prefix, l.name), false, false, true, false, lockArgs())
			return err
		})
		if err == nil {
			l.holder, l.unsure = s, false
			return nil
		}
		reply, answered := errors.AsType[*amqp.Error](err)
		if l.unsure = !answered || reply.Code != amqp.ResourceLocked; l.unsure {
			return err
		}
	}
	l.retryAt = time.Now().Add(lockInterval)
	return nil
}

// seemsTaken sends the lock's queue an empty message, which comes back if there
// is no such queue. Asking in any other way puts an error in the broker's log.
func (l *lock) seemsTaken(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, l.conn.timeout/probesPerTimeout)
	defer cancel()
	result := make(chan error, 1)
	probe := driver.Message{To: driver.Queue{Name: lockName("", l.name), Kind: lockQueue}}
	l.conn.publisher.publish(&outgoing{ctx: ctx, message: probe, done: func(err error) { result <- err }})
	select {
	case err := <-result:
		return err == nil
	case <-ctx.Done():
		return false
	}
}
