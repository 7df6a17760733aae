package mats

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// A watch takes the interceptors through one run or initiation. On a node without
// any it is nil, and its methods do nothing.
type watch struct {
	node *Node
	// interceptors are those that have been told of the beginning.
	interceptors []*Interceptor
	ctx          context.Context
	began        time.Time
	Completion
}

func (n *Node) newWatch(ctx context.Context) *watch {
	interceptors := *n.interceptors.Load()
	if len(interceptors) == 0 {
		return nil
	}
	return &watch{node: n, interceptors: interceptors, ctx: ctx, began: time.Now(), Completion: Completion{Verdict: Succeeded}}
}

func (h *hostedStage) newWatch(j *job) *watch {
	w := h.node.newWatch(h.node.alive)
	if w == nil {
		return nil
	}
	w.Stage, w.Attempt, w.Queue = h.id, j.attempts+1, w.began.Sub(j.Arrived)
	if j.in == nil {
		return w
	}
	w.Received = newMessage(j.in, w.Attempt)
	w.Received.Topic, w.Received.Size = h.handler.topic, len(j.Body)
	if !j.retried() {
		w.Queue = max(w.Queue, h.node.clock.Now().Sub(time.UnixMilli(max(j.in.SentAt, j.in.DueAt)+1))) // the stamp is rounded down
	}
	return w
}

// begin calls each interceptor's opening function, until one refuses.
func begin[T any](w *watch, subject T, opening func(*Interceptor) func(context.Context, T) (context.Context, error)) error {
	all := w.interceptors
	return guarded(func() error {
		for i, interceptor := range all {
			w.interceptors = all[:i+1]
			if open := opening(interceptor); open != nil {
				ctx, err := open(w.ctx, subject)
				if ctx != nil {
					w.ctx = ctx
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// receive begins a run.
func (h *hostedStage) receive(j *job) error {
	if j.watch = h.newWatch(j); j.watch == nil {
		return nil
	}
	err := classify(begin(j.watch, j.watch.Received, func(i *Interceptor) func(context.Context, *Message) (context.Context, error) {
		return i.Receive
	}))
	if failure, ok := err.(*Failure); ok && j.in.Return.Branches > 0 && j.in.Results == nil { //nolint:errorlint // classify has unwrapped it
		return faultf(flow.ReasonRefused, "an interceptor refused one reply of a gather: %s", failure.Code)
	}
	return err
}

// conclude ends a run that did not commit, unless that has been done.
func (j *job) conclude(verdict Verdict, err error) {
	j.countRejected(verdict)
	if w := j.watch; w != nil {
		j.watch, w.Verdict, w.Err, w.Sent = nil, verdict, err, nil
		w.complete()
	}
}

func (n *Node) watchInitiation(ctx context.Context, initiation Initiation, work func(context.Context, *watch) error) error {
	w := n.newWatch(ctx)
	if w == nil {
		return work(ctx, nil)
	}
	w.Initiation, w.Verdict, w.Err = initiation, Aborted, errPanicked
	defer w.complete()
	err := begin(w, initiation, func(i *Interceptor) func(context.Context, Initiation) (context.Context, error) { return i.Initiate })
	if err == nil {
		err = work(w.ctx, w)
	}
	w.Err = err
	if failure, ok := errors.AsType[*Failure](err); ok && failure != nil && initiation.Kind == ByCall {
		w.failed(*failure)
	} else if err == nil {
		w.Verdict = Succeeded
	}
	return err
}

var errPanicked = errors.New("it panicked")

func (w *watch) context(otherwise context.Context) context.Context {
	if w == nil {
		return otherwise
	}
	return w.ctx
}

func (w *watch) around() []*Interceptor {
	if w == nil {
		return nil
	}
	return w.interceptors
}

// handle runs a stage's code inside the interceptors.
func (s *Stage) handle(interceptors []*Interceptor, code *handler) error {
	i := slices.IndexFunc(interceptors, func(i *Interceptor) bool { return i.Handle != nil })
	if i < 0 {
		return code.run(s)
	}
	var once sync.Once
	inner := errNotHandled
	err := interceptors[i].Handle(s.ctx, s, func(ctx context.Context) error {
		once.Do(func() {
			// Were the stage to commit after the interceptor had recovered from its panic,
			// half its work would stand.
			s.ctx, inner = ctx, errGoexit
			inner = guarded(func() error { return s.handle(interceptors[i+1:], code) })
		})
		return inner
	})
	once.Do(func() {}) // waits for a call on another goroutine, and forbids a later one
	if err != nil {
		return err
	}
	return inner
}

var errNotHandled = Refuse(errors.New("an interceptor's Handle neither called next nor returned an error"))

// handled notes the end of the application's code. s is nil in Transact.
func (w *watch) handled(began time.Time, s *Stage) {
	if w == nil {
		return
	}
	if w.Handler += time.Since(began); s == nil {
		return
	}
	s.work.mu.Lock()
	defer s.work.mu.Unlock()
	for _, m := range s.measurements {
		w.Measurements = addMeasurement(w.Measurements, m)
	}
}

func (w *watch) failed(failure Failure) {
	if w != nil {
		w.Verdict, w.Err = Failed, &failure
	}
}

func (n *Node) interceptSend(ctx context.Context, outgoing flow.Outgoing) (*Message, error) {
	interceptors := *n.interceptors.Load()
	if len(interceptors) == 0 {
		return nil, nil
	}
	m := outgoingMessage(outgoing)
	return m, guarded(func() error {
		for _, interceptor := range interceptors {
			if interceptor.Send != nil {
				if err := interceptor.Send(ctx, m); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (w *watch) sent(messages ...outbound) {
	for _, out := range messages {
		if w != nil && out.seen != nil {
			out.seen.Size = len(out.Body)
			w.Sent = append(w.Sent, out.seen)
		}
	}
}

func (w *watch) complete() {
	w.Total = time.Since(w.began)
	for _, interceptor := range slices.Backward(w.interceptors) {
		if interceptor.Complete == nil {
			continue
		}
		if err := guarded(func() error { interceptor.Complete(w.ctx, &w.Completion); return nil }); err != nil {
			w.node.logger.Error("an interceptor's Complete failed", "error", err)
		}
	}
}
