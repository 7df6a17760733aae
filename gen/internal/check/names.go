// Package check finds what would make a model's generated code wrong.
package check

import (
	"go/token"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/model"
)

// Names reports generated names that would be declared twice.
func Names(pkg *model.Package) diag.List {
	n := namespace{declared: pkg.Declared, owners: make(map[string]string)}
	const renameEndpoint = "rename one with as=GoName on its //mats:request"
	for _, service := range pkg.Services() {
		n.claim("service "+service.Name, service.Endpoints[0].Pos, "spell the service the same way in every id", service.ClientName(), service.ConstructorName())
	}
	// A clash between the fields of a client needs no check of its own:
	// the endpoints' Host functions clash too.
	for _, e := range pkg.OneStage() {
		n.claim(e.ID, e.Pos, renameEndpoint, e.HostName())
	}
	for _, flow := range pkg.Flows {
		names, fix := []string{flow.Endpoint.HostName(), flow.InterfaceName(), flow.TypeName()}, renameEndpoint
		if flow.Receives != nil {
			names, fix = append(names, flow.ReplyToName()), "change this id"
		}
		n.claim(flow.Endpoint.ID, flow.Pos, fix, names...)
		n.stages(flow)
	}
	return n.problems
}

// A namespace is the package scope that generated and hand-written code share.
type namespace struct {
	declared map[string]token.Position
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
		n.owners[name] = owner
	}
}

func (n *namespace) stages(flow *model.Flow) {
	seen := make(map[string]token.Position)
	for _, stage := range flow.Stages {
		if first, ok := seen[stage.Name]; ok {
			n.problems.Addf(stage.Pos, "%s already has a stage %s at %s; rename one of them", flow.Endpoint.ID, stage.Name, diag.Nearby(first))
			continue
		}
		seen[stage.Name] = stage.Pos
	}
}
