// Package runner runs application code on a goroutine of its own, so that code which hangs
// can be left behind.
package runner

import (
	"context"
	"sync"

	"github.com/matsgen/matsgen/runtime/internal/fault"
)

// maxIdle is enough for the stages that run at once on a busy node.
const maxIdle = 64

// A Pool reuses its goroutines, since growing a new stack for each message costs about as
// much as decoding it. The zero value is ready for use.
type Pool struct {
	mu     sync.Mutex
	idle   []*runner
	closed bool
}

type runner struct {
	code   chan func() error
	result chan error
}

// Run returns the error of code, or that of ctx if it ends first. A panic or a Goexit
// gives a [fault.Fault].
func (p *Pool) Run(ctx context.Context, code func() error) error {
	r := p.take()
	r.code <- code
	select {
	case err := <-r.result:
		if err == nil {
			p.put(r)
			return nil
		}
		close(r.code) // The goroutine may have ended with the code.
		return err
	case <-ctx.Done():
		close(r.code)
		return ctx.Err()
	}
}

func (p *Pool) take() *runner {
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
			r.run(code)
		}
	}()
	return r
}

func (r *runner) run(code func() error) {
	err := fault.ErrGoexit
	defer func() { r.result <- err }()
	err = fault.Recover(code)
}

func (p *Pool) put(r *runner) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) == maxIdle {
		close(r.code)
		return
	}
	p.idle = append(p.idle, r)
}

// Close ends the goroutines, each as soon as it is idle.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.idle {
		close(r.code)
	}
	p.idle, p.closed = nil, true
}
