package usage

import (
	"cmp"
	"go/ast"
	"go/constant"
	"go/types"

	"github.com/matsgen/matsgen/gen/internal/graph"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// Graph returns who calls whom, by the directives of pkgs and by the uses.
func (x *Index) Graph(pkgs []*model.Package) *graph.Graph {
	g := graph.New()
	for _, pkg := range pkgs {
		addDeclared(g, pkg)
	}
	noteKeys(g, x.keyed)
	handlers := x.handlers()
	for _, use := range x.Uses {
		edge := graph.Edge{From: x.sender(use, handlers), To: endpoint(use.ID), Label: cmp.Or(use.Method, "uses"), Starts: true}
		switch use.Role {
		case Sender:
		case Publisher:
			edge.To = topic(use.ID)
		case Resume:
			edge.Label, edge.Starts = "Resume", false
		case Cancel:
			edge.Label, edge.Starts = "Cancel", false
		case ReplyTo:
			if use.Flow.Receives != nil {
				edge.From, edge.Label = endpoint(use.Flow.Receives.ID), "reply"
			}
		case Subscribe:
			edge.From, edge.To, edge.Label = topic(use.ID), subscription(use), "Subscribe"
		case Listen:
			edge.From, edge.To, edge.Label = topic(use.ID), code(use), "Listen"
		default:
			continue
		}
		g.AddEdge(edge)
	}
	return g
}

func noteKeys(g *graph.Graph, endpoints []*model.Endpoint) {
	for _, e := range endpoints {
		switch {
		case e.Key == nil:
		case e.Key.Unique:
			g.Note(endpoint(e.ID), "unique key "+e.Key.Field)
		default:
			g.Note(endpoint(e.ID), "key "+e.Key.Field)
		}
	}
}

func addDeclared(g *graph.Graph, pkg *model.Package) {
	noteKeys(g, pkg.Endpoints)
	for _, e := range pkg.Endpoints {
		g.AddNode(endpoint(e.ID))
	}
	for _, t := range pkg.Topics {
		g.AddNode(topic(t.ID))
	}
	for _, flow := range pkg.Flows {
		from := endpoint(flow.Endpoint.ID)
		g.AddNode(from)
		noteKeys(g, flow.Names())
		add := func(to *model.Endpoint, verb, name string) {
			if to != nil {
				g.AddEdge(graph.Edge{From: from, To: endpoint(to.ID), Label: name + " " + verb, Starts: true})
			}
		}
		for _, stage := range flow.Stages {
			add(stage.Callee, string(stage.Kind), stage.Name)
			add(stage.Undo, "is undone by", stage.Name)
		}
		for _, tail := range flow.Gotos {
			add(tail.Target, "goes to", tail.Name)
		}
	}
}

// handlers returns whom each function that is given to a Host or Subscribe
// function works for. A key is a literal, or the object of a declared function.
func (x *Index) handlers() map[any]graph.Node {
	handlers := make(map[any]graph.Node)
	for _, use := range x.Uses {
		var handler ast.Expr
		node := endpoint(use.ID)
		switch {
		case use.Role == Host && len(use.Args) > 1:
			handler = use.Args[1]
		case use.Role == Subscribe && len(use.Args) > 2:
			handler, node = use.Args[2], subscription(use)
		}
		if key := handlerKey(use.Package.TypesInfo, handler); key != nil {
			handlers[key] = node
		}
	}
	return handlers
}

func handlerKey(info *types.Info, handler ast.Expr) any {
	switch handler := ast.Unparen(handler).(type) {
	case *ast.FuncLit:
		return handler
	case *ast.Ident:
		if fn, ok := info.Uses[handler].(*types.Func); ok {
			return fn.Origin()
		}
	case *ast.SelectorExpr:
		return handlerKey(info, handler.Sel)
	case *ast.IndexExpr:
		return handlerKey(info, handler.X)
	case *ast.IndexListExpr:
		return handlerKey(info, handler.X)
	}
	return nil
}

// sender returns the endpoint or subscription whose handler has the use, or else its package.
func (x *Index) sender(use Use, handlers map[any]graph.Node) graph.Node {
	sender, info := code(use), use.Package.TypesInfo
	for _, fn := range use.Within {
		var handler any = fn
		if decl, ok := fn.(*ast.FuncDecl); ok {
			handler = info.Defs[decl.Name]
		}
		if node, ok := handlers[handler]; ok {
			sender = node
		}
		signature, _ := Function(info, fn)
		for param := range signature.Params().Variables() {
			if symbol := x.Symbol(use.Package.Fset, TypeName(param.Type())); symbol.Role == Flow {
				sender = endpoint(symbol.ID)
			}
		}
	}
	return sender
}

// subscription returns the node for a use of a Subscribe function. Without a
// constant id, that is its package.
func subscription(use Use) graph.Node {
	var id types.TypeAndValue
	if len(use.Args) > 1 {
		id = use.Package.TypesInfo.Types[use.Args[1]]
	}
	if id.Value == nil || id.Value.Kind() != constant.String {
		return code(use)
	}
	return graph.Node{Kind: graph.Subscription, Name: constant.StringVal(id.Value)}
}

func code(use Use) graph.Node       { return graph.Node{Kind: graph.Package, Name: use.Package.PkgPath} }
func endpoint(id string) graph.Node { return graph.Node{Kind: graph.Endpoint, Name: id} }
func topic(id string) graph.Node    { return graph.Node{Kind: graph.Topic, Name: id} }
