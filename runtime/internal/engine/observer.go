package engine

import (
	"context"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/runstats"
	"github.com/matsgen/matsgen/runtime/internal/txn"
)

// Interceptors are all those of a node. Package mats has the implementation that calls them.
type Interceptors interface {
	ObserveRun(Reception) Observer
	ObserveInitiation(Initiation) Observer
	// Send is the BeforeSend of the node's [txn.Manager].
	Send(context.Context, flow.Outgoing) (any, error)
}

// An Observer takes the interceptors through one run or one initiation.
type Observer interface {
	// Begin returns the context for the work, also with an error, which refuses it. It is
	// not called for a message that is dead-lettered without a run.
	Begin(context.Context) (context.Context, error)
	// Handle wraps a stage's code.
	Handle(s *Stage, code func(*Stage) error) error
	Complete(context.Context, Completion)
}

// A Reception is a message that has come to a stage.
type Reception struct {
	Stage, Topic string
	// In is nil for a message that could not be read.
	In            *flow.Envelope
	Size, Attempt int
	Arrived       time.Time
	Retried       bool
}

// An Initiation is work that enters from outside any stage.
type Initiation struct {
	Kind InitiationKind
	To   string
}

// InitiationKind is a mats.InitiationKind.
type InitiationKind string

// The kinds are described in package mats.
const (
	BySend     InitiationKind = "send"
	ByRequest  InitiationKind = "request"
	ByCall     InitiationKind = "call"
	ByPublish  InitiationKind = "publish"
	ByResume   InitiationKind = "resume"
	ByCancel   InitiationKind = "cancel"
	ByTransact InitiationKind = "transact"
)

// A Verdict is a mats.Verdict.
type Verdict string

// The verdicts are described in package mats.
const (
	Succeeded    Verdict = "succeeded"
	Failed       Verdict = "failed"
	Retried      Verdict = "retried"
	Postponed    Verdict = "postponed"
	DeadLettered Verdict = "dead-lettered"
	Aborted      Verdict = "aborted"
)

func (v Verdict) addTo(counts *runstats.Counts) {
	switch v {
	case Succeeded:
		counts.Succeeded++
	case Failed:
		counts.Failed++
	case Retried:
		counts.Retried++
	case DeadLettered:
		counts.DeadLettered++
	}
}

// A Completion is how a run or an initiation went. Its fields are those of mats.Completion.
type Completion struct {
	Verdict                  Verdict
	Err                      error
	Sent                     []txn.Message
	Handler, Commit, Publish time.Duration
	Measurements             []Measurement
}

// Intercept replaces the node's interceptors with what add makes of them. add may be called
// more than once.
func (n *Node) Intercept(add func(earlier Interceptors) Interceptors) {
	for {
		if earlier := n.interceptors.Load(); n.interceptors.CompareAndSwap(earlier, new(add(*earlier))) {
			return
		}
	}
}

func (n *Node) intercepted() Interceptors { return *n.interceptors.Load() }

// observeInitiation runs work between the interceptors. work fills in what it has sent.
func (n *Node) observeInitiation(ctx context.Context, initiation Initiation, work func(context.Context, *Completion) error) error {
	observer := n.intercepted().ObserveInitiation(initiation)
	c := Completion{Verdict: Aborted, Err: fault.ErrPanicked}
	defer func() { observer.Complete(ctx, c) }()
	ctx, err := observer.Begin(ctx)
	if err == nil {
		err = work(ctx, &c)
	}
	if c.Err = err; err == nil {
		c.Verdict = Succeeded
	}
	return err
}

// noInterceptors is both the Interceptors and the Observer of a node that has none.
type noInterceptors struct{}

func (o noInterceptors) ObserveRun(Reception) Observer                    { return o }
func (o noInterceptors) ObserveInitiation(Initiation) Observer            { return o }
func (noInterceptors) Send(context.Context, flow.Outgoing) (any, error)   { return nil, nil }
func (noInterceptors) Begin(ctx context.Context) (context.Context, error) { return ctx, nil }
func (noInterceptors) Handle(s *Stage, code func(*Stage) error) error     { return code(s) }
func (noInterceptors) Complete(context.Context, Completion)               {}
