package mats

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/engine"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// A chain is a node's interceptors, as the engine calls them. A node without any has none.
type chain struct {
	config       *engine.Config
	interceptors []*Interceptor
}

// Send returns the *Message that the interceptors have seen, for the Completion.
func (c *chain) Send(ctx context.Context, outgoing flow.Outgoing) (any, error) {
	m := outgoingMessage(outgoing)
	return m, fault.Recover(func() error {
		for _, interceptor := range c.interceptors {
			if interceptor.Send == nil {
				continue
			}
			if err := interceptor.Send(ctx, m); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *chain) ObserveInitiation(i engine.Initiation) engine.Observer {
	return &observer{chain: *c, began: time.Now(), completion: Completion{Initiation: Initiation{InitiationKind(i.Kind), i.To}}}
}

func (c *chain) ObserveRun(r engine.Reception) engine.Observer {
	o := &observer{chain: *c, began: time.Now()}
	done := &o.completion
	done.Stage, done.Attempt, done.Queue = r.Stage, r.Attempt, o.began.Sub(r.Arrived)
	if r.In == nil {
		return o
	}
	done.Received = newMessage(r.In, r.Attempt)
	done.Received.Topic, done.Received.Size = r.Topic, r.Size
	if !r.Retried {
		sent := time.UnixMilli(max(r.In.SentAt, r.In.DueAt) + 1) // The stamp is rounded down.
		done.Queue = max(done.Queue, c.config.Clock.Now().Sub(sent))
	}
	return o
}

// An observer takes the interceptors through one run or initiation.
type observer struct {
	// chain has the interceptors that have been told of the beginning.
	chain      chain
	began      time.Time
	completion Completion
}

// Begin calls each interceptor's Receive or Initiate, until one refuses.
func (o *observer) Begin(ctx context.Context) (context.Context, error) {
	all, received := o.chain.interceptors, o.completion.Received
	err := fault.Recover(func() (err error) {
		for i := 0; i < len(all) && err == nil; i++ {
			o.chain.interceptors = all[:i+1]
			var derived context.Context
			if received != nil && all[i].Receive != nil {
				derived, err = all[i].Receive(ctx, received)
			} else if received == nil && all[i].Initiate != nil {
				derived, err = all[i].Initiate(ctx, o.completion.Initiation)
			}
			if derived != nil {
				ctx = derived
			}
		}
		if received != nil {
			return toStageError(err)
		}
		return err
	})
	if failure, failed := errors.AsType[*fault.Failure](err); failed && received.e.Return.Branches > 0 && received.e.Results == nil {
		return ctx, fault.Refusef("an interceptor refused one reply of a gather: %s", failure.Code)
	}
	return ctx, err
}

func (o *observer) Handle(s *engine.Stage, code func(*engine.Stage) error) error {
	return handleWithin(o.chain.interceptors, s, code)
}

var errNotHandled = fault.Refusef("an interceptor's Handle neither called next nor returned an error")

// handleWithin runs a stage's code inside the interceptors' Handle functions.
func handleWithin(interceptors []*Interceptor, s *engine.Stage, code func(*engine.Stage) error) error {
	i := slices.IndexFunc(interceptors, func(i *Interceptor) bool { return i.Handle != nil })
	if i < 0 {
		return code(s)
	}
	var once sync.Once
	var inner error = errNotHandled
	err := interceptors[i].Handle(s.Context(), (*Stage)(s), func(ctx context.Context) error {
		once.Do(func() {
			s.SetContext(ctx)
			// Were the stage to commit after the interceptor had recovered from its panic,
			// half its work would stand.
			inner = fault.ErrGoexit
			inner = fault.Recover(func() error { return handleWithin(interceptors[i+1:], s, code) })
		})
		return inner
	})
	once.Do(func() {}) // This waits for a call on another goroutine, and forbids a later one.
	if err != nil {
		return err
	}
	return inner
}

func (o *observer) Complete(ctx context.Context, c engine.Completion) {
	done := &o.completion
	done.Verdict, done.Err = Verdict(c.Verdict), c.Err
	done.Handler, done.Commit, done.Publish, done.Total = c.Handler, c.Commit, c.Publish, time.Since(o.began)
	if failure, failed := errors.AsType[*fault.Failure](c.Err); failed {
		done.Err = new(Failure(*failure))
	}
	if failure, failed := errors.AsType[*Failure](done.Err); failed && failure != nil && done.Initiation.Kind == ByCall {
		done.Verdict, done.Err = Failed, new(*failure)
	}
	for _, m := range c.Measurements {
		done.Measurements = append(done.Measurements, Measurement(m))
	}
	for _, sent := range c.Sent {
		if m, seen := sent.Observed.(*Message); seen {
			m.Size, done.Sent = len(sent.Body), append(done.Sent, m)
		}
	}
	for _, interceptor := range slices.Backward(o.chain.interceptors) {
		if interceptor.Complete == nil {
			continue
		}
		if err := fault.Recover(func() error { interceptor.Complete(ctx, done); return nil }); err != nil {
			o.chain.config.Logger.Error("an interceptor's Complete failed", "error", err)
		}
	}
}
