// Package model describes the endpoints, topics and flows that a package declares.
// It is plain data: every output of the generator reads it, and none of them
// needs the source again.
package model

import (
	"go/token"
	"maps"
	"slices"
	"time"
)

// The packages of the runtime that generated code imports.
const (
	// RuntimePath is the one whose types applications see.
	RuntimePath = "github.com/matsgen/matsgen/runtime/mats"
	// CodegenPath is the one whose functions generated code calls.
	CodegenPath = "github.com/matsgen/matsgen/runtime/codegen"
)

// A Package is a Go package with directives.
type Package struct {
	Path string // import path
	Name string
	// Constraint is the build constraint of the files with directives, or empty.
	Constraint string

	// Endpoints are the contracts declared by //mats:request, sorted by id.
	Endpoints []*Endpoint
	// Topics are those declared by //mats:topic, sorted by id.
	Topics []*Topic
	// Flows are the implementations declared by //mats:state, sorted by id.
	Flows []*Flow
	// Imported has, by id, the import path of each endpoint that the flows name
	// but another package declares.
	Imported map[string]string
	// Declared locates every package-level name in the hand-written files.
	Declared map[string]token.Position
	// LockFormat is the format of the lock that the package was read from, or zero.
	LockFormat int
}

// A Type is a named type or an alias that a directive refers to.
type Type struct {
	PkgPath string
	PkgName string
	Name    string
	Doc     string // the doc comment's text, without directives
	Pos     token.Position
	Shape   *Shape
}

// An Endpoint is a contract: what is sent to an id, and what comes back.
type Endpoint struct {
	ID      string
	Service string // the id's first segment
	Name    string // what its Go symbols are named after
	Request Type
	Reply   *Type // nil for a terminator
	Key     *Key  // nil without key=
	Pos     token.Position
}

// A Topic carries events to any number of subscribers.
type Topic struct {
	ID      string
	Service string // the id's first segment
	Name    string // what its Go symbols are named after
	Event   Type
	Pos     token.Position
}

// A Flow implements an endpoint as stages that share a state.
type Flow struct {
	// Endpoint may belong to another package. If Receives is set, the flow
	// itself declares it, as a terminator whose request is that reply.
	Endpoint *Endpoint
	// Receives is the endpoint whose replies start this flow, or nil.
	Receives *Endpoint
	State    Type
	// Stages follow the first stage, in the order of their directives.
	Stages []Stage
	// Gotos are its tail calls, in the order of their directives.
	Gotos []Goto
	Pos   token.Position
}

// A StageKind says how a flow gets to a stage.
type StageKind string

// Each kind is the word that its directive uses.
const (
	Calls   StageKind = "calls"   // by the reply of another endpoint
	Takes   StageKind = "takes"   // straight from an earlier stage
	Gathers StageKind = "gathers" // by the replies of parallel calls
	Awaits  StageKind = "awaits"  // by being resumed from outside
)

// A Stage is a named step of a flow.
type Stage struct {
	Name   string
	Kind   StageKind
	Callee *Endpoint // nil unless Kind is Calls or Gathers
	Input  Type      // what the stage's handler receives; for Gathers, one element
	Pos    token.Position

	// Catch is set if the flow handles the stage's failures itself.
	Catch bool
	// Timeout limits the wait for the stage's input. Zero means no limit.
	Timeout time.Duration
	// Undo reverses a successful call if the flow fails later, or is nil.
	Undo    *Endpoint
	UndoPos token.Position
}

// A Goto hands a flow over to another endpoint, which answers in its place.
type Goto struct {
	Name      string
	Target    *Endpoint
	Pos       token.Position
	TargetPos token.Position
}

// A Service is the endpoints and topics of one package whose ids share a first segment.
type Service struct {
	Name      string
	Endpoints []*Endpoint
	Topics    []*Topic
}

// Services groups the package's endpoints and topics, keeping their order.
// It is sorted by name.
func (p *Package) Services() []Service {
	endpoints, topics := make(map[string][]*Endpoint), make(map[string][]*Topic)
	names := make(map[string]bool)
	for _, e := range p.Endpoints {
		names[e.Service] = true
		endpoints[e.Service] = append(endpoints[e.Service], e)
	}
	for _, t := range p.Topics {
		names[t.Service] = true
		topics[t.Service] = append(topics[t.Service], t)
	}
	var services []Service
	for _, name := range slices.Sorted(maps.Keys(names)) {
		services = append(services, Service{Name: name, Endpoints: endpoints[name], Topics: topics[name]})
	}
	return services
}

// OneStage returns the package's endpoints that have no flow in it. They are
// hosted with a plain function.
func (p *Package) OneStage() []*Endpoint {
	staged := make(map[string]bool, len(p.Flows))
	for _, f := range p.Flows {
		staged[f.Endpoint.ID] = true
	}
	var endpoints []*Endpoint
	for _, e := range p.Endpoints {
		if !staged[e.ID] {
			endpoints = append(endpoints, e)
		}
	}
	return endpoints
}
