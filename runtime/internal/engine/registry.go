package engine

import (
	"errors"
	"fmt"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/contention"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/worker"
)

// firstStage names an endpoint's first stage alone, whose id is the endpoint's.
const firstStage = "Start"

// A registry is what a node hosts. Once the node has started, only its mistakes grow.
type registry struct {
	// budget bounds the fetched messages of all the stages together.
	budget     worker.Budget
	contention contention.Node

	mu        sync.RWMutex
	endpoints map[string]bool
	stages    []*hostedStage
	// offers has an entry for each queue whose messages may skip the broker.
	offers    map[driver.Queue]func(driver.Delivery) bool
	listeners []listener
	mistakes  []error
}

// An endpoint is what its stages on a node have in common.
type endpoint struct {
	Hosting
	// handlers go by the name of their stage.
	handlers map[string]*Handler
	// source is the file and line that hosted it.
	source string
}

// Host adds an endpoint to a node, or else a mistake for Start to report. implementation is
// what the application passed, which must not be nil.
func Host[O HostOption](n *Node, id string, implementation any, options []O, handlers ...Handler) {
	hosting, err := newHosting(options)
	err = errors.Join(flow.CheckEndpointID(id), err)
	if _, noStore := n.db.Store(); noStore != nil && !hosting.AtLeastOnce {
		err = fmt.Errorf("exactly-once %w, or host with mats.AtLeastOnce(), unless it has a schedule or a wait", noStore)
	} else if noStore != nil && hosting.RateLimit.Runs > 0 {
		err = fmt.Errorf("RateLimit counts the runs of all replicas, and so %w", noStore)
	}
	e := &endpoint{Hosting: hosting, handlers: map[string]*Handler{}, source: hostingSite()}
	for _, h := range handlers {
		e.handlers[h.Name] = &h
		err = errors.Join(err, h.check(hosting))
	}
	n.register("host "+id, implementation, func(r *registry) error {
		if r.endpoints[id] {
			return errors.New("it is already hosted on this node")
		} else if err != nil {
			return err
		}
		if r.endpoints == nil {
			r.endpoints, r.offers = map[string]bool{}, map[driver.Queue]func(driver.Delivery) bool{}
		}
		r.endpoints[id] = true
		for _, h := range handlers {
			stage := newHostedStage(n, flow.StageID(id, h.Name), e, e.handlers[h.Name])
			r.stages = append(r.stages, stage)
			for _, q := range stage.queues() {
				if q.TakesOffers {
					r.offers[q.Queue] = stage.pool.Offer
				}
			}
		}
		return nil
	})
}

// register calls add with the registry locked, and keeps its error as a mistake.
func (n *Node) register(action string, implementation any, add func(*registry) error) {
	r := &n.hosted
	r.mu.Lock()
	defer r.mu.Unlock()
	var err error
	switch {
	case n.life.State() != lifecycle.Created:
		err = errors.New("the node has already started; host endpoints before Start or Run")
		n.config.Logger.Error("not hosted", "error", fmt.Errorf("%s: %w", action, err))
	case IsNil(implementation):
		err = errors.New("its implementation is nil")
	default:
		err = add(r)
	}
	if err != nil {
		r.mistakes = append(r.mistakes, fmt.Errorf("%s: %w", action, err))
	}
}

func (r *registry) err() error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return errors.Join(r.mistakes...)
}

func (r *registry) all() []*hostedStage {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.stages
}

func (r *registry) localStage(q driver.Queue) func(driver.Delivery) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.offers[q]
}

func (r *registry) allListeners() []listener {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.listeners
}

// find returns the stages that a target stands for: all those of an endpoint, or one.
func (r *registry) find(target string) []*hostedStage {
	return slices.DeleteFunc(slices.Clone(r.all()), func(h *hostedStage) bool {
		return h.id != target && flow.EndpointOf(h.id) != target && flow.StageID(h.id, firstStage) != target
	})
}

// IsNil reports whether value is nil, or holds a nil pointer or function.
func IsNil(value any) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}

// hostingSite returns the application's line that led here.
func hostingSite() string {
	own := strings.TrimSuffix(reflect.TypeFor[Node]().PkgPath(), "internal/engine")
	callers := make([]uintptr, 8)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	for {
		frame, more := frames.Next()
		dir, file := path.Split(frame.File)
		pkg, _, _ := strings.Cut(strings.TrimPrefix(frame.Function, own), ".")
		if !more || pkg != "internal/engine" && pkg != "codegen" && pkg != "mats" && file != "mats_gen.go" {
			return fmt.Sprintf("%s/%s:%d", path.Base(dir), file, frame.Line)
		}
	}
}
