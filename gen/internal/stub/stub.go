// Package stub writes skeletons for the handlers that packages still lack.
package stub

import (
	"fmt"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/internal/model"
	"github.com/matsgen/matsgen/gen/internal/output"
	"github.com/matsgen/matsgen/gen/internal/usage"
)

// A Package is one in which to look for handlers.
type Package struct {
	Source *load.Package
	Model  *model.Package // nil if it has no directives
	Types  *types.Package // with its generated code
}

// declared returns the package-level names that are taken. The source knows those
// of the tests, but none if it had no reason to be parsed.
func (p Package) declared() map[string]token.Position {
	names := maps.Clone(p.Source.Declared)
	for _, name := range p.Types.Scope().Names() {
		names[name] = token.Position{}
	}
	return names
}

// Missing returns a new file for each endpoint that lacks handlers.
func Missing(pkgs []Package, index *usage.Index) ([]output.File, error) {
	s := &search{pkgs: pkgs, hosts: make(map[string][]usage.Use), staged: make(map[string]bool)}
	for _, use := range index.Uses {
		if use.Role == usage.Host {
			s.hosts[use.ID] = append(s.hosts[use.ID], use)
		}
	}
	annotated := slices.DeleteFunc(slices.Clone(pkgs), func(pkg Package) bool { return pkg.Model == nil })
	for _, pkg := range annotated {
		for _, flow := range pkg.Model.Flows {
			s.staged[flow.Endpoint.ID] = true
			if err := s.stages(pkg, flow); err != nil {
				return nil, err
			}
		}
	}
	for _, pkg := range annotated {
		// A package of bare contracts is for callers to import; its handlers belong elsewhere.
		if pkg.Model.Name != "main" && len(pkg.Model.Flows) == 0 && !pkg.Source.UsesRuntime {
			continue
		}
		for _, e := range pkg.Model.OneStage() {
			if err := s.function(pkg, e); err != nil {
				return nil, err
			}
		}
	}
	return s.files, nil
}

type search struct {
	pkgs   []Package
	hosts  map[string][]usage.Use // by id
	staged map[string]bool        // by id
	files  []output.File
}

// function adds the handler of an endpoint with one stage, unless that is provided for.
func (s *search) function(pkg Package, e *model.Endpoint) error {
	name := "handle" + e.Name
	if _, declared := pkg.Source.Declared[name]; declared || s.staged[e.ID] || s.isHosted(e) {
		return nil
	}
	host := pkg.Types.Scope().Lookup(e.HostName()).Type().(*types.Signature)
	handle := host.Params().At(1).Type().(*types.Signature)
	f := newFile(pkg, e)
	f.Name = name
	f.Request = f.typeString(handle.Params().At(2).Type())
	if e.Reply != nil {
		f.Reply = f.typeString(handle.Results().At(0).Type())
	}
	return s.add(f, "handler")
}

// isHosted reports whether the endpoint's Host function is given a handler that exists.
func (s *search) isHosted(e *model.Endpoint) bool {
	return slices.ContainsFunc(s.hosts[e.ID], func(use usage.Use) bool { return len(use.Args) < 2 || handlerType(use) != nil })
}

// stages adds the methods that the flow's implementation lacks, and that type too if there is none.
func (s *search) stages(pkg Package, flow *model.Flow) error {
	handlers := pkg.Types.Scope().Lookup(flow.InterfaceName()).Type().Underlying().(*types.Interface)
	target, existing := s.implementation(pkg, flow, handlers)
	if existing == nil && s.isHosted(flow.Endpoint) {
		return nil // by a type of some other package
	}
	f := newFile(target, flow.Endpoint)
	f.Flow = flow
	if existing == nil {
		f.Name = firstFree(defaultTypeName(flow), func(name string) bool {
			_, declared := pkg.Source.Declared[name]
			return !declared
		})
		f.Receiver = f.Name
	} else {
		f.Receiver = receiver(existing)
	}
	// The interface sorts its methods by name, but declares them in the order of the flow.
	for _, m := range slices.SortedFunc(handlers.Methods(), func(a, b *types.Func) int { return int(a.Pos() - b.Pos()) }) {
		if existing == nil || member(existing, m.Name()) == nil {
			f.addMethod(m)
		}
	}
	if len(f.Methods) == 0 {
		return nil
	}
	if target.Types != pkg.Types {
		if err := implementable(flow, pkg.Types, target.Types); err != nil {
			return fmt.Errorf("%s cannot have the handlers of %s: %w", existing, flow.Endpoint.ID, err)
		}
	}
	return s.add(f, "stages")
}

// implementable reports why the handlers of pkg's flow would not compile in target.
func implementable(flow *model.Flow, pkg, target *types.Package) error {
	if imports(pkg, target, make(map[*types.Package]bool)) {
		return fmt.Errorf("they need %s, which imports their package; move the type there, or host it elsewhere", pkg.Path())
	}
	inputs := []model.Type{flow.Endpoint.Request}
	for _, stage := range flow.Stages {
		inputs = append(inputs, stage.Input)
	}
	for _, t := range inputs {
		if !token.IsExported(t.Name) {
			return fmt.Errorf("they take the unexported type %s.%s; export it", t.PkgName, t.Name)
		}
	}
	return nil
}

func imports(pkg, target *types.Package, seen map[*types.Package]bool) bool {
	seen[pkg] = true
	return slices.ContainsFunc(pkg.Imports(), func(p *types.Package) bool { return p == target || !seen[p] && imports(p, target, seen) })
}

// implementation returns the type that is meant to have a flow's handlers, and
// its package: the one that is hosted, or has most of them, or has the default
// name. Without one, it returns the flow's package and nil.
func (s *search) implementation(pkg Package, flow *model.Flow, handlers *types.Interface) (Package, *types.Named) {
	flowType := pkg.Types.Scope().Lookup(flow.TypeName())
	target, best, bestScore := pkg, (*types.Named)(nil), 0
	for _, candidate := range s.pkgs {
		scope := candidate.Types.Scope()
		for _, name := range scope.Names() {
			named, ok := scope.Lookup(name).Type().(*types.Named)
			if !ok || named.Obj() != scope.Lookup(name) || types.IsInterface(named) {
				continue
			}
			score := 2 * countHandlers(named, handlers, flowType)
			if candidate.Types == pkg.Types && name == defaultTypeName(flow) {
				score++
			}
			if slices.ContainsFunc(s.hosts[flow.Endpoint.ID], func(use usage.Use) bool {
				return use.Flow == flow && usage.TypeName(handlerType(use)) == named.Obj()
			}) {
				return candidate, named
			}
			if score > bestScore {
				target, best, bestScore = candidate, named, score
			}
		}
	}
	return target, best
}

func countHandlers(named *types.Named, handlers *types.Interface, flowType types.Object) (n int) {
	for handler := range handlers.Methods() {
		if m, ok := member(named, handler.Name()).(*types.Func); ok {
			if params := m.Signature().Params(); params.Len() > 1 && usage.TypeName(params.At(1).Type()) == flowType {
				n++
			}
		}
	}
	return n
}

// handlerType returns the type of what a Host function is given, or nil if that does not compile.
func handlerType(use usage.Use) types.Type {
	if len(use.Args) < 2 {
		return nil
	}
	if t := use.Package.TypesInfo.TypeOf(use.Args[1]); t != types.Typ[types.Invalid] {
		return t
	}
	return nil
}

func member(named *types.Named, name string) types.Object {
	obj, _, _ := types.LookupFieldOrMethod(named, true, nil, name)
	return obj
}

func defaultTypeName(flow *model.Flow) string {
	first, size := utf8.DecodeRuneInString(flow.InterfaceName())
	return string(unicode.ToLower(first)) + flow.InterfaceName()[size:]
}
