package mats

import (
	"context"
	"errors"
	"runtime/debug"
	"sync"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// maxIdleRunners is enough for the stages that run at once on a busy node.
const maxIdleRunners = 64

// runners run application code on goroutines of their own, so that code which
// hangs can be left behind. They are reused, since growing a new stack for each
// message costs about as much as decoding it.
type runners struct {
	mu     sync.Mutex
	idle   []*runner
	closed bool
}

type runner struct {
	code   chan func() error
	result chan error
}

// run returns nil, a *Failure or a *fault, however the code ends, or else the
// error of ctx if that ends first.
func (p *runners) run(ctx context.Context, code func() error) error {
	r := p.take()
	r.code <- code
	select {
	case err := <-r.result:
		if err == nil {
			p.put(r)
			return nil
		}
		close(r.code) // it may have ended with the code
		return err
	case <-ctx.Done():
		close(r.code)
		return ctx.Err()
	}
}

func (p *runners) take() *runner {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		r := p.idle[last]
		p.idle = p.idle[:last]
		return r
	}
	r := &runner{code: make(chan func() error, 1), result: make(chan error, 1)}
	go func() {
		for code := range r.code {
			runGuarded(code, r.result)
		}
	}()
	return r
}

func (p *runners) put(r *runner) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) == maxIdleRunners {
		close(r.code)
		return
	}
	p.idle = append(p.idle, r)
}

func (p *runners) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.idle {
		close(r.code)
	}
	p.idle, p.closed = nil, true
}

func runGuarded(code func() error, result chan<- error) {
	err := errGoexit
	defer func() { result <- err }()
	err = guarded(func() error { return classify(code()) })
}

var errGoexit error = faultf(flow.ReasonPanic, "the stage called runtime.Goexit")

// guarded turns a panic of application code into a fault.
func guarded(code func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = faultf(flow.ReasonPanic, "panic: %v\n\n%s", value, debug.Stack())
		}
	}()
	return code()
}

func classify(err error) error {
	if err == nil {
		return nil
	}
	trouble := blame(err)
	failure, failed := errors.AsType[*Failure](err)
	switch {
	case !failed || trouble.reason.Final():
		return trouble
	case failure == nil:
		return faultf(flow.ReasonRefused, "the stage returned a nil *mats.Failure as its error; return a plain nil")
	}
	return failure
}
