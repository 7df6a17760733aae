// Package usage finds where hand-written code uses generated symbols.
package usage

import (
	"go/ast"
	"go/token"
	"go/types"
	"path/filepath"

	"golang.org/x/tools/go/packages"

	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// A Role is what a generated symbol is for.
type Role int

// The roles that have a bearing on who calls and who hosts.
const (
	Sender    Role = iota + 1 // a client's field for an endpoint, or a WithState function
	Publisher                 // a client's field for a topic
	Host                      // a Host function
	Flow                      // a flow's type
	Resume                    // a Resume function
	Cancel                    // a Cancel function
	ReplyTo                   // a ReplyTo function
	Subscribe                 // a Subscribe function
	Listen                    // a Listen function
)

// A Symbol is a generated declaration.
type Symbol struct {
	Role Role
	ID   string      // of its endpoint or topic
	Flow *model.Flow // that it belongs to, or nil
}

// A Use is a mention of a symbol.
type Use struct {
	Symbol
	Package *packages.Package
	// Within is the functions around it, outermost first.
	Within []ast.Node
	// Method is the one that is selected from the symbol or its result, if any.
	Method string
	// Args are those of the call, if the symbol is a function that is called.
	Args []ast.Expr
}

// An Index knows the symbols that the packages use.
type Index struct {
	Uses    []Use // in the order of the packages and their source
	symbols map[key]Symbol
	keyed   []*model.Endpoint // those with a key that the used packages declare or implement
}

type key struct {
	path, name string
	role       Role // only for a field, whose name may also be that of something else
}

// NewIndex finds the uses in completely checked packages. It asks modelOf for
// the model of each package whose generated code they use.
func NewIndex(pkgs []*packages.Package, modelOf func(path string) (*model.Package, error)) (*Index, error) {
	x := &Index{symbols: make(map[key]Symbol)}
	known := make(map[string]bool)
	for _, pkg := range pkgs {
		for _, obj := range pkg.TypesInfo.Uses {
			if obj.Pkg() == nil || known[obj.Pkg().Path()] || !IsGenerated(pkg.Fset, obj) {
				continue
			}
			m, err := modelOf(obj.Pkg().Path())
			if err != nil {
				return nil, err
			}
			known[m.Path] = true
			x.addSymbols(m)
		}
		for _, file := range pkg.Syntax {
			if !isOutput(pkg.Fset, file) {
				x.addUses(pkg, file)
			}
		}
	}
	return x, nil
}

func isOutput(fset *token.FileSet, file *ast.File) bool {
	return filepath.Base(fset.File(file.FileStart).Name()) == load.OutputName
}

func (x *Index) addSymbols(pkg *model.Package) {
	add := func(name string, symbol Symbol) { x.symbols[key{path: pkg.Path, name: name}] = symbol }
	addKeyed := func(e *model.Endpoint) {
		if e.Key != nil {
			add(e.CancelName(), Symbol{Role: Cancel, ID: e.ID})
			x.keyed = append(x.keyed, e)
		}
	}
	for _, e := range pkg.Endpoints {
		addKeyed(e)
		x.symbols[key{pkg.Path, e.Name, Sender}] = Symbol{Role: Sender, ID: e.ID}
		add(e.HostName(), Symbol{Role: Host, ID: e.ID})
	}
	for _, t := range pkg.Topics {
		x.symbols[key{pkg.Path, t.Name, Publisher}] = Symbol{Role: Publisher, ID: t.ID}
		add(t.SubscribeName(), Symbol{Role: Subscribe, ID: t.ID})
		add(t.ListenName(), Symbol{Role: Listen, ID: t.ID})
	}
	for _, flow := range pkg.Flows {
		id := flow.Endpoint.ID
		addKeyed(flow.Endpoint)
		add(flow.Endpoint.HostName(), Symbol{Host, id, flow})
		add(flow.TypeName(), Symbol{Flow, id, flow})
		add(flow.WithStateName(), Symbol{Sender, id, flow})
		add(flow.ReplyToName(), Symbol{ReplyTo, id, flow})
		for _, stage := range flow.Stages {
			add(flow.ResumeName(stage), Symbol{Resume, id, flow})
		}
	}
}

// Symbol returns what obj is. The result is zero if it has none of the roles.
func (x *Index) Symbol(fset *token.FileSet, obj types.Object) Symbol {
	if !IsGenerated(fset, obj) {
		return Symbol{}
	}
	k := key{path: obj.Pkg().Path(), name: obj.Name()}
	switch typ := TypeName(obj.Type()); {
	case obj.Parent() == obj.Pkg().Scope():
	case IsRuntime(typ, "Topic"):
		k.role = Publisher
	case IsRuntime(typ, "Endpoint"), IsRuntime(typ, "Terminator"):
		k.role = Sender
	default:
		return Symbol{}
	}
	return x.symbols[k]
}

func (x *Index) addUses(pkg *packages.Package, file *ast.File) {
	ast.PreorderStack(file, nil, func(node ast.Node, stack []ast.Node) bool {
		id, ok := node.(*ast.Ident)
		if !ok {
			return true
		}
		use := Use{Symbol: x.Symbol(pkg.Fset, pkg.TypesInfo.Uses[id]), Package: pkg}
		if use.Role == 0 {
			return true
		}
		for _, outer := range stack {
			if _, body := Function(pkg.TypesInfo, outer); body != nil {
				use.Within = append(use.Within, outer)
			}
		}
		// Climb out of pkg.Name(args).Method.
		parent := func() ast.Node { return stack[len(stack)-1] }
		if selector, ok := parent().(*ast.SelectorExpr); ok && selector.Sel == id {
			node, stack = selector, stack[:len(stack)-1]
		}
		if pair, ok := parent().(*ast.KeyValueExpr); ok && pair.Key == node {
			return true // a client is being put together
		}
		if call, ok := parent().(*ast.CallExpr); ok && call.Fun == node {
			use.Args, stack = call.Args, stack[:len(stack)-1]
		}
		if selector, ok := parent().(*ast.SelectorExpr); ok {
			use.Method = selector.Sel.Name
		}
		x.Uses = append(x.Uses, use)
		return true
	})
}
