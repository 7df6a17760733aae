// Package check finds what would make a model's generated code wrong.
package check

import (
	"go/token"
	"maps"
	"slices"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// A DotImport is a package whose exported names are in the scope of a file.
type DotImport struct {
	Pos   token.Position
	Names []string
}

// Names reports generated names that would be declared twice.
func Names(pkg *model.Package, imports []DotImport) diag.List {
	dotted := make(map[string]token.Position)
	for _, imported := range imports {
		for _, name := range imported.Names {
			if token.IsExported(name) {
				dotted[name] = imported.Pos
			}
		}
	}
	return claimAll(pkg, dotted).problems
}

// Generated returns the package-level names that the package's directives generate.
func Generated(pkg *model.Package) []string {
	return slices.Sorted(maps.Keys(claimAll(pkg, nil).owners))
}

func claimAll(pkg *model.Package, dotted map[string]token.Position) *namespace {
	n := &namespace{declared: pkg.Declared, dotted: dotted, owners: make(map[string]string)}
	const renameEndpoint = "rename one with as=GoName on its //mats:request"
	for _, service := range pkg.Services() {
		n.service(service)
	}
	for _, topic := range pkg.Topics {
		n.claim(topic.ID, topic.Pos, "rename one with as=GoName", topic.SubscribeName(), topic.ListenName())
	}
	for _, e := range pkg.OneStage() {
		n.claim(e.ID, e.Pos, renameEndpoint, e.HostNames()...)
	}
	for _, flow := range pkg.Flows {
		names, fix := append(flow.Endpoint.HostNames(), flow.InterfaceName(), flow.TypeName()), renameEndpoint
		if flow.Receives != nil {
			names, fix = append(names, flow.ReplyToName()), "change this id"
		} else {
			names = append(names, flow.WithStateName())
		}
		n.claim(flow.Endpoint.ID, flow.Pos, fix, names...)
		n.stages(flow)
	}
	return n
}

// A namespace is a scope of generated names, which hand-written code may share.
type namespace struct {
	declared map[string]token.Position
	dotted   map[string]token.Position // the dot import that brings each name in
	owners   map[string]string
	problems diag.List
}

// claim gives the names to owner. It reports only the first clash, since one
// rename cures the rest.
func (n *namespace) claim(owner string, pos token.Position, fix string, names ...string) {
	for _, name := range names {
		if other, ok := n.owners[name]; ok {
			n.problems.Addf(pos, "%s and %s both generate %s; %s", other, owner, name, fix)
			return
		}
		if at, ok := n.declared[name]; ok {
			n.problems.Addf(pos, "%s generates %s, which is already declared at %s; rename that declaration", owner, name, diag.Nearby(at))
			return
		}
		if at, ok := n.dotted[name]; ok {
			n.problems.Addf(pos, "%s generates %s, which is already declared through the dot import at %s; import that package by name", owner, name, diag.Nearby(at))
			return
		}
		n.owners[name] = owner
	}
}

// service checks a client and its fields. Two endpoints or two topics that share
// a field need no check here: their functions clash too.
func (n *namespace) service(service model.Service) {
	var pos token.Position
	if len(service.Endpoints) > 0 {
		pos = service.Endpoints[0].Pos
	} else {
		pos = service.Topics[0].Pos
	}
	n.claim("service "+service.Name, pos, "spell the service the same way in every id", service.ClientName(), service.ConstructorName())
	for _, topic := range service.Topics {
		for _, e := range service.Endpoints {
			if e.Name == topic.Name {
				n.problems.Addf(topic.Pos, "%s and %s both generate the field %s.%s; rename one with as=GoName", e.ID, topic.ID, service.ClientName(), e.Name)
			}
		}
	}
}

// stages checks the methods of a flow's type and interface, and its Resume functions.
func (n *namespace) stages(flow *model.Flow) {
	seen := make(map[string]token.Position)
	handlers := namespace{owners: make(map[string]string)}
	for _, stage := range flow.Stages {
		if first, ok := seen[stage.Name]; ok {
			n.problems.Addf(stage.Pos, "%s already has a stage %s at %s; rename one of them", flow.Endpoint.ID, stage.Name, diag.Nearby(first))
			continue
		}
		seen[stage.Name] = stage.Pos

		const fix = "rename one of them"
		owner := "stage " + stage.Name
		handlers.claim(owner, stage.Pos, fix, stage.HandlerName())
		if name := stage.FailureHandlerName(); name != "" {
			handlers.claim("the catch of "+owner, stage.Pos, fix, name)
		}
		if stage.Kind == model.Awaits {
			n.claim(owner+" of "+flow.Endpoint.ID, stage.Pos, fix, flow.ResumeName(stage))
		}
	}
	n.problems = append(n.problems, handlers.problems...)

	for _, g := range flow.Gotos {
		if first, ok := seen[g.Name]; ok {
			n.problems.Addf(g.Pos, "%s also has a stage or goto %s at %s; rename one of them", flow.Endpoint.ID, g.Name, diag.Nearby(first))
			continue
		}
		seen[g.Name] = g.Pos
	}
}
