package check

import (
	"go/token"
	"go/types"

	"golang.org/x/tools/go/packages"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/model"
)

// Types reports the invalid types that the package's messages and states
// reach. Other type errors are the compiler's business: most are uses of the
// generated symbols, which are hidden while loading.
func Types(pkg *model.Package, checked *packages.Package) diag.List {
	w := walker{checked: checked, seen: make(map[types.Type]bool)}
	for _, t := range carried(pkg) {
		if t.PkgPath != pkg.Path {
			continue // checked when its own package is generated
		}
		if obj := checked.Types.Scope().Lookup(t.Name); obj != nil {
			w.walk(obj.Type(), t.Name, obj.Pos())
		}
	}
	return w.problems
}

// carried returns the types that travel in the package's messages.
func carried(pkg *model.Package) []model.Type {
	var all []model.Type
	for _, e := range pkg.Endpoints {
		all = append(all, e.Request)
		if e.Reply != nil {
			all = append(all, *e.Reply)
		}
	}
	for _, topic := range pkg.Topics {
		all = append(all, topic.Event)
	}
	for _, flow := range pkg.Flows {
		all = append(all, flow.State)
		for _, stage := range flow.Stages {
			all = append(all, stage.Input)
		}
	}
	return all
}

type walker struct {
	checked  *packages.Package
	seen     map[types.Type]bool
	problems diag.List
}

// walk visits t, which is reached by the field path and written at pos.
func (w *walker) walk(t types.Type, path string, pos token.Pos) {
	switch t := t.(type) {
	case *types.Basic:
		if t.Kind() == types.Invalid {
			w.invalid(path, pos)
		}
	case *types.Alias:
		w.walk(t.Rhs(), path, t.Obj().Pos())
	case *types.Named:
		if !w.seen[t] {
			w.seen[t] = true
			w.walk(t.Underlying(), path, t.Obj().Pos())
		}
	case *types.Struct:
		for field := range t.Fields() {
			w.walk(field.Type(), path+"."+field.Name(), field.Pos())
		}
	case *types.Map:
		w.walk(t.Key(), path, pos)
		w.walk(t.Elem(), path, pos)
	case interface{ Elem() types.Type }: // pointer, slice, array or channel
		w.walk(t.Elem(), path, pos)
	}
}

func (w *walker) invalid(path string, pos token.Pos) {
	at := w.checked.Fset.Position(pos)
	cause := "an import is missing or does not compile"
	for p := range packages.Postorder([]*packages.Package{w.checked}) {
		for _, err := range p.TypeErrors {
			if e := err.Fset.Position(err.Pos); e.Filename == at.Filename && e.Line == at.Line {
				cause = err.Msg
			}
		}
	}
	w.problems.Addf(at, "%s has an invalid type (%s); make its declaration compile without generated code", path, cause)
}
