// Package model describes the endpoints and flows that a package declares.
// It is plain data: every output of the generator reads it, and none of them
// needs the source again.
package model

import "go/token"

// A Package is a Go package with directives.
type Package struct {
	Path string // import path
	Name string

	// Endpoints are the contracts declared by //mats:request, sorted by id.
	Endpoints []*Endpoint
	// Flows are the implementations declared by //mats:state, sorted by id.
	Flows []*Flow
	// Declared locates every package-level name in the hand-written files.
	Declared map[string]token.Position
}

// A Type is a named type or an alias that a directive refers to.
type Type struct {
	PkgPath string
	PkgName string
	Name    string
	Doc     string // the doc comment's text, without directives
	Pos     token.Position
}

// An Endpoint is a contract: what is sent to an id, and what comes back.
type Endpoint struct {
	ID      string
	Service string // the id's first segment
	Name    string // what its Go symbols are named after
	Request Type
	Reply   *Type // nil for a terminator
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
	Pos    token.Position
}

// A StageKind says how a flow gets to a stage.
type StageKind string

// Each kind is the word that its directive uses.
const (
	Calls StageKind = "calls" // by the reply of another endpoint
	Takes StageKind = "takes" // straight from an earlier stage
)

// A Stage is a named step of a flow.
type Stage struct {
	Name   string
	Kind   StageKind
	Callee *Endpoint // nil unless Kind is Calls
	Input  Type      // what the stage's handler receives
	Pos    token.Position
}

// A Service is the endpoints of one package whose ids share a first segment.
type Service struct {
	Name      string
	Endpoints []*Endpoint
}

// Services groups the package's endpoints, keeping their order.
func (p *Package) Services() []Service {
	var services []Service
	for _, e := range p.Endpoints {
		if len(services) == 0 || services[len(services)-1].Name != e.Service {
			services = append(services, Service{Name: e.Service})
		}
		last := &services[len(services)-1]
		last.Endpoints = append(last.Endpoints, e)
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
