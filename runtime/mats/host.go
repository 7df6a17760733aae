package mats

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// A HostOption says how the stages of an endpoint are run.
type HostOption func(*hosting) error

type hosting struct {
	concurrency int
	batch       int
	timeLimit   time.Duration
	retry       RetryPolicy
	atLeastOnce bool
}

const (
	defaultConcurrency = 8
	maxConcurrency     = 4096
)

var defaultHosting = hosting{batch: 1, timeLimit: time.Minute, retry: defaultRetry}

// Concurrency sets how many messages each stage handles at once on this node,
// from 1 to 4096. The default is 8, or 2 batches with [Batch].
func Concurrency(n int) HostOption {
	return func(h *hosting) error {
		if n < 1 || n > maxConcurrency {
			return fmt.Errorf("Concurrency(%d) must be from 1 to %d", n, maxConcurrency)
		}
		h.concurrency = n
		return nil
	}
}

// TimeLimit sets how long one run of a stage may take. Then its context is
// cancelled and its transaction rolled back, whether or not the function
// returns, and the run counts as a failed attempt. The default is a minute.
func TimeLimit(d time.Duration) HostOption {
	return func(h *hosting) error {
		if d <= 0 {
			return fmt.Errorf("TimeLimit(%v) must be positive", d)
		}
		h.timeLimit = d
		return nil
	}
}

// AtLeastOnce keeps no record of the messages that an endpoint has handled. No
// flow is lost, but after a crash a stage's SQL and sends may take effect again,
// and [IdempotencyKey] has no effect. It is the only way to host without a
// database.
func AtLeastOnce() HostOption {
	return func(h *hosting) error {
		h.atLeastOnce = true
		return nil
	}
}

// handler is a stage's code with its types erased. It leaves its decision in
// the Stage.
type handler struct {
	name string
	run  func(*Stage) error
	// catch takes the place of run when a failure arrives. It may be nil.
	catch func(*Stage) error
}

// host registers an endpoint. implementation is what the application passed.
func (n *Node) host(endpoint string, implementation any, options []HostOption, handlers ...handler) {
	n.mu.Lock()
	defer n.mu.Unlock()
	hosting, err := n.checkHosting(endpoint, implementation, options)
	for _, h := range handlers {
		if h.name != "" {
			err = errors.Join(err, flow.CheckName("stage name", h.name))
		}
	}
	if err != nil {
		err = fmt.Errorf("host %s: %w", endpoint, err)
		n.mistakes = append(n.mistakes, err)
		if isClosed(n.starting) {
			n.logger.Error("endpoint not hosted", "error", err)
		}
		return
	}
	n.endpoints[endpoint] = true
	for _, h := range handlers {
		n.stages = append(n.stages, &hostedStage{
			node:       n,
			id:         flow.StageID(endpoint, h.name),
			handler:    h,
			hosting:    hosting,
			deliveries: make(chan driver.Delivery, hosting.prefetch()),
		})
	}
}

func (n *Node) checkHosting(endpoint string, implementation any, options []HostOption) (hosting, error) {
	h := defaultHosting
	err := flow.CheckEndpointID(endpoint)
	for _, option := range options {
		err = errors.Join(err, option(&h))
	}
	if h.batch > 1 {
		h.concurrency = cmp.Or(h.concurrency, batchConcurrency)
	}
	h.concurrency = cmp.Or(h.concurrency, defaultConcurrency)
	switch {
	case isClosed(n.starting) || n.intake.Err() != nil:
		return h, errors.New("the node has already started; host endpoints before Start or Run")
	case n.endpoints[endpoint]:
		return h, errors.New("it is already hosted on this node")
	case isNil(implementation):
		return h, errors.New("its implementation is nil")
	case n.store == nil && !h.atLeastOnce:
		return h, errors.New("exactly-once needs a database: set Config.Store, or host with mats.AtLeastOnce()")
	}
	return h, err
}

func isNil(value any) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}
