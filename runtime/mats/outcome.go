package mats

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

// An Outcome is how a flow goes on after a stage. The methods of a generated
// flow type make them. A stage makes exactly one and returns it; otherwise its
// message is dead-lettered.
type Outcome struct {
	decision *flow.Decision
}

// decide makes an outcome, unless its message could not be made.
func (s *Stage) decide(decision flow.Decision, err error) (Outcome, error) {
	if err != nil {
		return Outcome{}, err
	}
	s.outcomes = append(s.outcomes, &decision)
	return Outcome{&decision}, nil
}

// accept checks that a stage returned the one outcome that it made.
func (s *Stage) accept(outcome Outcome, err error) error {
	switch {
	case err != nil:
		return err
	case len(s.outcomes) > 1:
		return faultf(flow.ReasonRefused, "the stage made %d outcomes; it must make exactly one, and return it", len(s.outcomes))
	case outcome.decision == nil:
		return faultf(flow.ReasonRefused, "the stage returned neither an outcome nor an error; return the result of one of the flow's methods")
	case !slices.Contains(s.outcomes, outcome.decision):
		return faultf(flow.ReasonRefused, "the stage returned the outcome of another run")
	}
	return nil
}

func (s *Stage) modifiers(name string) flow.Modifiers {
	if h := s.handlers[name]; h != nil {
		return h.modifiers
	}
	return flow.Modifiers{}
}

// CallOutcome calls an endpoint, whose reply comes to the named stage. It is for
// generated code.
func CallOutcome[Req any](s *Stage, name, callee string, request Req) (Outcome, error) {
	data, err := flow.Marshal(&request)
	return s.decide(flow.Call{Stage: name, Callee: callee, Request: data, Modifiers: s.modifiers(name)}, err)
}

// GatherOutcome calls an endpoint once for each request. It is for generated code.
func GatherOutcome[Req any](s *Stage, name, callee string, requests []Req) (Outcome, error) {
	if len(requests) > flow.MaxBranches {
		return Outcome{}, fmt.Errorf("%w: the gather has %d requests, and the limit is %d", ErrUnsendable, len(requests), flow.MaxBranches)
	}
	gather := flow.Gather{Stage: name, Callee: callee, Requests: make([]json.RawMessage, len(requests)), Modifiers: s.modifiers(name)}
	var err error
	for i := 0; i < len(requests) && err == nil; i++ {
		gather.Requests[i], err = flow.Marshal(&requests[i])
	}
	return s.decide(gather, err)
}

// NextOutcome moves on to the named stage. It is for generated code.
func NextOutcome[T any](s *Stage, name string, input T, options ...NextOption) (Outcome, error) {
	data, err := flow.Marshal(&input)
	next := flow.Next{Stage: name, Input: data}
	for _, option := range options {
		option.adjustNext(&next)
	}
	switch {
	case next.Direct && next.After > 0:
		err = Refuse(errors.New("a move cannot be both Direct and After a delay"))
	case next.Direct && s.handlers[name] == nil:
		err = Refuse(fmt.Errorf("the stage %s is not hosted with this one, so it cannot be run directly", name))
	}
	return s.decide(next, err)
}

// AwaitOutcome parks the flow under a key. It is for generated code.
func AwaitOutcome(s *Stage, name, key string) (Outcome, error) {
	if key == "" {
		return Outcome{}, Refuse(errors.New("the key to await is empty"))
	}
	return s.decide(flow.Await{Stage: name, Fabric: s.work.node.prefix, Key: key, Timeout: s.modifiers(name).Timeout}, nil)
}

// GotoOutcome hands the flow to another endpoint. It is for generated code.
func GotoOutcome[Req any](s *Stage, target string, request Req) (Outcome, error) {
	data, err := flow.Marshal(&request)
	return s.decide(flow.Goto{Target: target, Request: data}, err)
}

// ReplyOutcome answers the caller. It is for generated code.
func ReplyOutcome[Rep any](s *Stage, reply Rep) (Outcome, error) {
	data, err := flow.Marshal(&reply)
	return s.decide(flow.Reply{Data: data}, err)
}

// EndOutcome finishes the flow. It is for generated code.
func EndOutcome(s *Stage) (Outcome, error) { return s.decide(flow.End{}, nil) }

// FailOutcome commits, and gives the caller a failure. It is for generated code.
func FailOutcome(s *Stage, failure *Failure) (Outcome, error) {
	if failure == nil {
		return Outcome{}, Refuse(errors.New("the stage called Fail with a nil *mats.Failure"))
	}
	return s.decide(flow.Fail{Failure: flow.Failure(*failure)}, nil)
}
