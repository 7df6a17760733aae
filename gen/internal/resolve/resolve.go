// Package resolve builds a package's model from its directives, by finding
// what their ids and type names refer to.
package resolve

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/directive"
	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// A Resolver builds the models of the roots of one load.
type Resolver struct {
	loader    *load.Loader
	roots     []*load.Package
	contracts map[*load.Package]*contracts
	resolved  map[*load.Package]*scope
	written   map[*load.Package][]*load.Package // imports
}

// New returns a resolver for roots, which came from loader.
func New(loader *load.Loader, roots []*load.Package) *Resolver {
	return &Resolver{
		loader:    loader,
		roots:     roots,
		contracts: make(map[*load.Package]*contracts),
		resolved:  make(map[*load.Package]*scope),
		written:   make(map[*load.Package][]*load.Package),
	}
}

func (r *Resolver) writtenImports(ctx context.Context, pkg *load.Package) (imports []*load.Package, err error) {
	imports, known := r.written[pkg]
	if !known {
		imports, err = r.loader.Imports(ctx, pkg)
		r.written[pkg] = imports
	}
	return imports, err
}

func (r *Resolver) contractsOf(pkg *load.Package) *contracts {
	if r.contracts[pkg] == nil {
		r.contracts[pkg] = readContracts(pkg)
	}
	return r.contracts[pkg]
}

// Package returns the model of a package. What could not be resolved is left
// out of it, and reported.
func (r *Resolver) Package(ctx context.Context, pkg *load.Package) (*model.Package, diag.List, error) {
	s, err := r.resolve(ctx, pkg)
	if err != nil {
		return nil, nil, err
	}
	return s.model, slices.Concat(s.problems, s.own.problems), nil
}

func (r *Resolver) resolve(ctx context.Context, root *load.Package) (*scope, error) {
	if s := r.resolved[root]; s != nil {
		return s, nil
	}
	s, err := r.newScope(ctx, root)
	if err != nil {
		return nil, err
	}
	if err := r.completeKeys(ctx, s.own); err != nil {
		return nil, err
	}
	pkg := &model.Package{Path: root.Path, Name: root.Name, Constraint: root.Constraint, Declared: root.Declared, Imported: make(map[string]string)}
	s.model = pkg
	for id, e := range s.own.endpoints {
		if !s.own.receivers[id] {
			pkg.Endpoints = append(pkg.Endpoints, e)
		}
		if e.Key != nil {
			s.checkKeyType(e, e.Key.Pos)
		}
	}
	for _, t := range root.Types {
		pkg.Flows = append(pkg.Flows, s.flows(ctx, t)...)
	}
	slices.SortFunc(pkg.Endpoints, func(a, b *model.Endpoint) int { return cmp.Compare(a.ID, b.ID) })
	pkg.Topics = slices.SortedFunc(maps.Values(s.own.topics), func(a, b *model.Topic) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(pkg.Flows, func(a, b *model.Flow) int { return cmp.Compare(a.Endpoint.ID, b.Endpoint.ID) })
	r.resolved[root] = s
	return s, s.err
}

// flows returns the flows whose state is t.
func (s *scope) flows(ctx context.Context, t directive.TypeDecl) []*model.Flow {
	var flows []*model.Flow
	var current *model.Flow
	for _, d := range t.Directives {
		switch {
		case d.Verb == directive.State:
			// A flow without an endpoint is dropped, but its stages are still checked.
			current = s.flow(ctx, t, d)
			if current.Endpoint != nil {
				flows = append(flows, current)
			}
		case (d.Verb == directive.Stage || d.Verb == directive.Goto) && current == nil:
			s.problems.Addf(d.Pos, "%s belongs to no state; put it below a //mats:state line in the same comment", d.Verb)
		case d.Verb == directive.Stage:
			s.addStage(ctx, current, d)
		case d.Verb == directive.Goto:
			s.addGoto(ctx, current, d)
		}
	}
	return flows
}

func (s *scope) flow(ctx context.Context, t directive.TypeDecl, d directive.Directive) *model.Flow {
	id := d.Subject
	flow := &model.Flow{State: s.own.typeOf(t), Pos: id.Pos}
	if id.Text == "" {
		return flow
	}
	if first, ok := s.states[id.Text]; ok {
		s.problems.Addf(id.Pos, "%s already has a state at %s; keep one in a package", id.Text, diag.Nearby(first))
		return flow
	}
	s.states[id.Text] = id.Pos

	if d.Relation == "" {
		flow.Endpoint = s.implemented(ctx, id)
		return flow
	}
	flow.Receives = s.replier(ctx, d.Object)
	if flow.Receives != nil && s.own.receivers[id.Text] && s.visible(d.Object, *flow.Receives.Reply) {
		flow.Endpoint = s.own.endpoints[id.Text]
		flow.Endpoint.Request = *flow.Receives.Reply
	}
	return flow
}

// implemented returns the contract that a state is for, or nil.
func (s *scope) implemented(ctx context.Context, id directive.Word) *model.Endpoint {
	e, declarer := s.lookup(ctx, id)
	if e == nil {
		return nil
	}
	if declarer.receivers[e.ID] {
		s.problems.Addf(id.Pos, "%s is a receiver that %s declares along with its state; choose another id", e.ID, declarer.pkg.Path)
		return nil
	}
	if !s.visible(id, e.Request) || e.Reply != nil && !s.visible(id, *e.Reply) {
		return nil
	}
	if e.Key != nil && declarer != s.own {
		s.checkKeyType(e, id.Pos)
	}
	return e
}

// replier returns the endpoint whose reply a directive waits for, or nil.
func (s *scope) replier(ctx context.Context, id directive.Word) *model.Endpoint {
	e, _ := s.lookup(ctx, id)
	if e != nil && e.Reply == nil {
		s.problems.Addf(id.Pos, "%s is a terminator and never replies; give it a //mats:reply type, or send to it with its client", e.ID)
		return nil
	}
	return e
}
