package mats

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/runstats"
	"github.com/matsgen/matsgen/runtime/internal/worker"
)

// A HostOption says how the stages of an endpoint are run.
type HostOption func(*hosting) error

type hosting struct {
	concurrency  int
	batch        int
	timeLimit    time.Duration
	retry        RetryPolicy
	atLeastOnce  bool
	singleActive bool
}

const (
	defaultConcurrency = 8
	maxConcurrency     = 4096
)

var defaultHosting = hosting{batch: 1, timeLimit: time.Minute, retry: defaultRetry}

// Concurrency sets how many messages each stage handles at once on this node,
// from 1 to 4096. The default is 8, or one batch with [Batch].
func Concurrency(n int) HostOption {
	return func(h *hosting) error {
		h.concurrency = n
		return checkConcurrency(n)
	}
}

func checkConcurrency(n int) error {
	if n < 1 || n > maxConcurrency {
		return fmt.Errorf("Concurrency(%d) must be from 1 to %d", n, maxConcurrency)
	}
	return nil
}

// TimeLimit sets how long one run of a stage may take. Then its context is
// cancelled and its transaction rolled back, whether or not the function
// returns, and the run counts as a failed attempt. Time spent waiting for a
// database connection does not count, so the context has no Deadline. The default
// is a minute.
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

// SingleActive lets only one replica at a time consume each of the endpoint's
// stages, or the subscription. Another takes over within seconds of the broker
// losing it. With Concurrency(1), messages are then handled one by one, and those of
// ordinary flows in order of arrival, except for retries. A node without a database must
// keep the broker from counting returns, so there a waiting message that has gone back to
// its queue once moves to the end at the next stop or long pause, and those that eight
// crashes or lost connections have returned run in any order. It is not a lock on the
// database: a replica that is cut off may still be finishing a message when the next one
// starts.
func SingleActive() HostOption {
	return func(h *hosting) error {
		h.singleActive = true
		return nil
	}
}

// handler is a stage's code with its types erased.
type handler struct {
	name string
	// run leaves its decision in the Stage.
	run func(*Stage) error
	// catches says that run takes failures as well.
	catches   bool
	modifiers flow.Modifiers
	// needsRecord says that the stage would go wrong without an inbox.
	needsRecord bool
	// topic is set for a subscription, and schedule for a Schedule.
	topic    string
	schedule *hostedSchedule
	// These are only for people to read, and may be nil.
	input, state, reply reflect.Type
}

// A hostedStage is a stage as this node runs it.
type hostedStage struct {
	node    *Node
	id      string
	source  string
	handler *handler
	// handlers are those of the whole endpoint, by stage name.
	handlers map[string]*handler
	hosting

	pool *worker.Pool
	runs *runstats.Recorder
	// noBatchesUntil is in Unix nanoseconds.
	noBatchesUntil atomic.Int64
	reports        reports
}

// host registers an endpoint. implementation is what the application passed.
func (n *Node) host(endpoint string, implementation any, options []HostOption, handlers ...handler) {
	n.mu.Lock()
	defer n.mu.Unlock()
	hosting, err := n.checkHosting(endpoint, options)
	err = cmp.Or(n.checkImplementation(implementation), err)
	byName := map[string]*handler{}
	for _, h := range handlers {
		byName[h.name] = &h
		err = errors.Join(err, h.check(hosting))
	}
	if err != nil {
		n.noteMistake(fmt.Errorf("host %s: %w", endpoint, err))
		return
	}
	n.endpoints[endpoint] = true
	source := hostingSite()
	for _, h := range handlers {
		stage := &hostedStage{node: n, id: flow.StageID(endpoint, h.name), source: source, handler: byName[h.name], handlers: byName, hosting: hosting}
		stage.pool, stage.runs = stage.newPool(), runstats.New(time.Now())
		n.stages = append(n.stages, stage)
	}
}

// noteMistake needs n.mu held.
func (n *Node) noteMistake(err error) {
	n.mistakes = append(n.mistakes, err)
	if isClosed(n.starting) {
		n.logger.Error("not hosted", "error", err)
	}
}

func (h handler) check(hosting hosting) (err error) {
	if h.name != "" {
		err = flow.CheckName("stage name", h.name)
	}
	for _, id := range []string{h.topic, h.modifiers.Undo} {
		if id != "" {
			err = errors.Join(err, flow.CheckEndpointID(id))
		}
	}
	if h.needsRecord && hosting.atLeastOnce {
		err = errors.Join(err, errors.New("timeouts, gathers, awaits and schedules rely on the inbox, so they cannot be hosted AtLeastOnce"))
	}
	return err
}

func (n *Node) checkImplementation(implementation any) error {
	switch {
	case isClosed(n.starting) || n.intake.Err() != nil:
		return errors.New("the node has already started; host endpoints before Start or Run")
	case isNil(implementation):
		return errors.New("its implementation is nil")
	}
	return nil
}

func (n *Node) checkHosting(endpoint string, options []HostOption) (hosting, error) {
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
	case n.endpoints[endpoint]:
		return h, errors.New("it is already hosted on this node")
	case n.store == nil && !h.atLeastOnce:
		return h, errors.New("exactly-once needs a database: set Config.Store, or host with mats.AtLeastOnce(), unless it has a schedule or a wait")
	}
	return h, err
}

func isNil(value any) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}
