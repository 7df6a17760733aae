package codegen

import (
	"encoding/json"
	"fmt"

	"github.com/matsgen/matsgen/runtime/internal/engine"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/mats"
)

func decide(s *mats.Stage, decision flow.Decision, err error) (mats.Outcome, error) {
	outcome, err := (*engine.Stage)(s).Decide(decision, err)
	return mats.Outcome(outcome), err
}

func modifiers(s *mats.Stage, name string) flow.Modifiers {
	if h := (*engine.Stage)(s).Sibling(name); h != nil {
		return h.Modifiers
	}
	return flow.Modifiers{}
}

func encodeRequest[Req any](request Req, key []Key[Req]) (data []byte, turn *flow.Turn, err error) {
	if data, err = jsonvalue.Marshal(&request); err == nil {
		turn, err = turnOf(key, request)
	}
	return data, turn, err
}

// CallOutcome calls an endpoint, whose reply comes to the named stage.
func CallOutcome[Req any](s *mats.Stage, name, callee string, request Req, key ...Key[Req]) (mats.Outcome, error) {
	data, turn, err := encodeRequest(request, key)
	return decide(s, flow.Call{Stage: name, Callee: callee, Request: data, Turn: turn, Modifiers: modifiers(s, name)}, err)
}

// GatherOutcome calls an endpoint once for each request.
func GatherOutcome[Req any](s *mats.Stage, name, callee string, requests []Req, key ...Key[Req]) (mats.Outcome, error) {
	if len(requests) > flow.MaxBranches {
		return mats.Outcome{}, fmt.Errorf("%w: the gather has %d requests, and the limit is %d", mats.ErrUnsendable, len(requests), flow.MaxBranches)
	}
	gather := flow.Gather{Stage: name, Callee: callee, Requests: make([]json.RawMessage, len(requests)), Modifiers: modifiers(s, name)}
	var err error
	for i := 0; i < len(requests) && err == nil; i++ {
		var turn *flow.Turn
		if gather.Requests[i], turn, err = encodeRequest(requests[i], key); turn != nil {
			gather.Turns = append(gather.Turns, turn)
		}
	}
	return decide(s, gather, err)
}

// NextOutcome moves on to the named stage.
func NextOutcome[T any](s *mats.Stage, name string, input T, options ...mats.NextOption) (mats.Outcome, error) {
	data, err := jsonvalue.Marshal(&input)
	next := flow.Next{Stage: name, Input: data}
	engine.AdjustNext(&next, options)
	switch {
	case next.Direct && next.After > 0:
		err = fault.Refusef("a move cannot be both Direct and After a delay")
	case next.Direct && (*engine.Stage)(s).Sibling(name) == nil:
		err = fault.Refusef("the stage %s is not hosted with this one, so it cannot be run directly", name)
	}
	return decide(s, next, err)
}

// AwaitOutcome parks the flow under a key.
func AwaitOutcome(s *mats.Stage, name, key string) (mats.Outcome, error) {
	if key == "" {
		return mats.Outcome{}, fault.Refusef("the key to await is empty")
	}
	return decide(s, flow.Await{Stage: name, Prefix: (*engine.Stage)(s).Prefix(), Key: key, Timeout: modifiers(s, name).Timeout}, nil)
}

// GotoOutcome hands the flow to another endpoint.
func GotoOutcome[Req any](s *mats.Stage, target string, request Req, key ...Key[Req]) (mats.Outcome, error) {
	data, turn, err := encodeRequest(request, key)
	return decide(s, flow.Goto{Target: target, Request: data, Turn: turn}, err)
}

// ReplyOutcome answers the caller.
func ReplyOutcome[Rep any](s *mats.Stage, reply Rep) (mats.Outcome, error) {
	data, err := jsonvalue.Marshal(&reply)
	return decide(s, flow.Reply{Data: data}, err)
}

// EndOutcome finishes the flow.
func EndOutcome(s *mats.Stage) (mats.Outcome, error) { return decide(s, flow.End{}, nil) }

// FailOutcome commits, and gives the caller a failure.
func FailOutcome(s *mats.Stage, failure *mats.Failure) (mats.Outcome, error) {
	if failure == nil {
		return mats.Outcome{}, fault.Refusef("the stage called Fail with a nil *mats.Failure")
	}
	return decide(s, flow.Fail{Failure: flow.Failure(*failure)}, nil)
}
