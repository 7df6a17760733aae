package breaking

import (
	"fmt"
	"go/token"
	"slices"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// A comparison gathers the breaks between old contracts and their successors.
//
// Some changes are missing here because the runtime makes them safe: a goto
// leaves nothing behind, and a reply that nobody awaits is dropped.
type comparison struct {
	findings []Finding
	compared map[[2]*model.Endpoint]bool
	intact   map[pair]bool   // objects with no break at any depth
	reported map[subject]int // indexes into findings
	// undetailed is set on meeting constants or a marshaler of which the old side says nothing.
	undetailed bool
}

func newComparison() *comparison {
	return &comparison{compared: make(map[[2]*model.Endpoint]bool), intact: make(map[pair]bool), reported: make(map[subject]int)}
}

func countBreaks(old, now *contract) int {
	c := newComparison()
	c.contracts(old, now)
	return len(c.findings)
}

func (c *comparison) add(r rule, pos token.Position, key, format string, args ...any) {
	c.findings = append(c.findings, Finding{
		Pos: pos, Rule: r.name, Key: key,
		Change: fmt.Sprintf(format, args...), Consequence: r.consequence, SafeWay: r.safeWay,
	})
}

func (c *comparison) contracts(old, now *contract) {
	switch {
	case old.topic != nil:
		c.messages(old.id, "event", old.topic.Event, now.topic.Event)
	case old.flow != nil:
		c.flows(old.flow, now.flow)
	default:
		c.endpoints(old.endpoint, now.endpoint)
	}
}

// endpoints compares a pair once, however many flows lead to it.
func (c *comparison) endpoints(old, now *model.Endpoint) {
	key := [2]*model.Endpoint{old, now}
	if c.compared[key] {
		return
	}
	c.compared[key] = true
	c.messages(old.ID, "request", old.Request, now.Request)
	c.keys(old, now)
	if old.Reply != nil && now.Reply != nil {
		c.messages(old.ID, "reply", *old.Reply, *now.Reply)
	} else if old.Reply != nil {
		c.add(replyRemoved, now.Pos, old.ID+"/reply", "%s no longer replies", old.ID)
	}
}

// removed reports a contract that has no successor. renamed may be nil.
func (c *comparison) removed(old, renamed *contract) {
	if old.flow != nil && old.flow.Receives == nil {
		// Its endpoint is now hosted as a single stage, or elsewhere.
		for _, stage := range old.flow.Stages {
			c.stageRemoved(old.id, stage, model.Stage{}, old.pos)
		}
		if state := old.flow.State.Shape; len(old.flow.Stages) == 0 && (state.Kind != model.Object || len(state.Fields) > 0) {
			c.add(stateRemoved, old.pos, old.id+"/state", "the state of %s was removed", old.id)
		}
		return
	}
	r, kind := endpointRemoved, "endpoint"
	if old.topic != nil {
		r, kind = topicRemoved, "topic"
	}
	if renamed != nil {
		c.add(r, renamed.pos, old.id, "the %s %s was removed, or renamed to %s", kind, old.id, renamed.id)
	} else {
		c.add(r, old.pos, old.id, "the %s %s was removed", kind, old.id)
	}
}

func (c *comparison) flows(old, now *model.Flow) {
	id := old.Endpoint.ID
	if old.Receives != nil && idOf(old.Receives) != idOf(now.Receives) {
		c.add(receivesChanged, now.Pos, id+"/receives", "%s no longer receives the replies of %s", id, old.Receives.ID)
	}
	c.messages(id, "state", old.State, now.State)

	for _, before := range old.Stages {
		key, after := id+":"+before.Name, stageOf(now, before.Name)
		switch {
		case after == nil:
			renamed := only(now.Stages, func(s model.Stage) bool { return stageOf(old, s.Name) == nil && enteredAlike(before, s) })
			c.stageRemoved(id, before, renamed, now.Pos)
		case !enteredAlike(before, *after):
			c.add(stageChanged, after.Pos, key, "the stage %s of %s changed from %q to %q", before.Name, id, relation(before), relation(*after))
		case before.Callee == nil:
			c.messages(key, "input", before.Input, after.Input)
		}
	}
	c.modifiers(old, now)
}

func (c *comparison) stageRemoved(id string, stage, renamed model.Stage, pos token.Position) {
	if key := id + ":" + stage.Name; renamed.Name != "" {
		c.add(stageRemoved, renamed.Pos, key, "the stage %s of %s was removed, or renamed to %s", stage.Name, id, renamed.Name)
	} else {
		c.add(stageRemoved, pos, key, "the stage %s of %s was removed", stage.Name, id)
	}
}

// enteredAlike reports whether a flow that entered old can go on at now. One on
// its way to a stage that takes has its input already, but one that awaits
// needs the function that resumes it.
func enteredAlike(old, now model.Stage) bool {
	return old.Kind == model.Takes && now.Kind == model.Awaits || relation(old) == relation(now)
}

func relation(s model.Stage) string {
	if s.Callee == nil {
		return string(s.Kind)
	}
	return string(s.Kind) + " " + s.Callee.ID
}

func stageOf(flow *model.Flow, name string) *model.Stage {
	if i := slices.IndexFunc(flow.Stages, func(s model.Stage) bool { return s.Name == name }); i >= 0 {
		return &flow.Stages[i]
	}
	return nil
}

func idOf(e *model.Endpoint) string {
	if e == nil {
		return ""
	}
	return e.ID
}
