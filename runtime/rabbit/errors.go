package rabbit

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// refusalPause spares the broker a doomed attempt for every message.
const refusalPause = time.Second

var (
	errClosed   = errors.New("rabbitmq: connection closed")
	errNoAnswer = errors.New("the broker did not answer in time")
)

// A refusal is a failure that trying again will not cure.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// refused reports whether err is about our settings rather than an outage.
func refused(err error) bool {
	if reply, ok := errors.AsType[*amqp.Error](err); ok && reply.Server {
		return slices.Contains([]int{amqp.AccessRefused, amqp.ResourceLocked, amqp.PreconditionFailed, amqp.NotAllowed}, reply.Code)
	}
	return errors.As(err, new(refusal))
}

// A recentRefusal stands in for the broker's answer during the refusalPause.
type recentRefusal struct {
	cause error
	at    time.Time
}

func newRefusal(cause error) recentRefusal {
	return recentRefusal{fmt.Errorf("%w: %w", driver.ErrRefused, cause), time.Now()}
}

// err returns nil once the pause is over.
func (r recentRefusal) err() error {
	if time.Since(r.at) >= refusalPause {
		return nil
	}
	return r.cause
}

// notFound reports whether the broker has answered that it lacks a queue or an exchange.
func notFound(err error) bool {
	reply, ok := errors.AsType[*amqp.Error](err)
	return ok && reply.Code == amqp.NotFound
}

// noSuchQueue tells a queue that is not there from one whose member of the cluster
// is down, which has the same code.
func noSuchQueue(err error) bool {
	return notFound(err) && strings.Contains(err.Error(), "no queue")
}

// stuck marks a failure as the destination's own.
func stuck(cause error) error { return fmt.Errorf("%w: %w", driver.ErrStuck, cause) }

// failures records which parts of a conn are failing. They share a tracker,
// so that an outage logs as little with 900 queues as with one.
type failures struct {
	tracker *outage.Tracker

	mu     sync.Mutex
	causes map[any]error // by who is failing
}

func newFailures(logger *slog.Logger, name string) *failures {
	return &failures{tracker: outage.NewTracker(logger, name), causes: map[any]error{}}
}

// set records why who is failing or, with nil, that it no longer is.
func (f *failures) set(who any, cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if cause != nil {
		f.causes[who] = cause
	} else {
		delete(f.causes, who)
		for _, cause = range f.causes {
			break
		}
	}
	_ = f.tracker.Report(cause)
}
