// Package runner runs application code on a goroutine of its own, so that code which hangs
// can be left behind.
package runner

import (
	"context"
	"sync"

	"github.com/matsgen/matsgen/runtime/internal/fault"
)

// A Pool reuses its goroutines, since growing a new stack for each message costs about as
// much as decoding it. It has about as many as there have been runs at once.
type Pool struct {
	// jobs has a receiver for each idle goroutine.
	jobs    chan job
	closed  <-chan struct{}
	results sync.Pool // of empty channels
}

type job struct {
	code   func() error
	result chan error
}

// NewPool returns a pool whose goroutines end, each as soon as it is idle, once life has ended.
func NewPool(life context.Context) *Pool {
	return &Pool{jobs: make(chan job), closed: life.Done(), results: sync.Pool{New: func() any { return make(chan error, 1) }}}
}

// Run returns the error of code, or that of ctx if it ends first. A panic or a Goexit
// gives a [fault.Fault].
func (p *Pool) Run(ctx context.Context, code func() error) error {
	j := job{code, p.results.Get().(chan error)}
	select {
	case p.jobs <- j:
	default:
		go p.serve(j)
	}
	select {
	case err := <-j.result:
		p.results.Put(j.result)
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *Pool) serve(j job) {
	for {
		j.run()
		select {
		case j = <-p.jobs:
		case <-p.closed:
			return
		}
	}
}

func (j job) run() {
	err := fault.ErrGoexit
	defer func() { j.result <- err }()
	err = fault.Recover(j.code)
}
