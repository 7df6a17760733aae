// Package emit writes a package's model as Go source. The output is types and
// one-line calls into the runtime, so that a fix to the logic needs no new output.
package emit

import (
	"bytes"
	"fmt"

	"github.com/dave/jennifer/jen"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// versionGuard is the runtime constant that the output refers to. When the
// output comes to need new API, the runtime gains a constant and this names it.
const versionGuard = "SupportsGeneratedCodeV2"

// A file is a generated file under construction.
type file struct {
	pkg      *model.Package
	imports  *Imports
	decls    []jen.Code
	keys     map[string]string // the names of the variables that hold keys, by id
	keyDecls []jen.Code
	err      error // the first from a template
}

// Package returns the formatted source for pkg, without its header.
func Package(pkg *model.Package) ([]byte, error) {
	f := &file{pkg: pkg, imports: NewImports(pkg.Declared), keys: make(map[string]string)}
	f.add(f.doc("version", nil).Const().Id("_").Op("=").Add(f.codegen(versionGuard)))
	for _, service := range pkg.Services() {
		f.client(service)
	}
	for _, e := range pkg.OneStage() {
		f.hostFunction(e)
		f.statusAndCancel(e)
	}
	for _, topic := range pkg.Topics {
		f.subscribe(topic)
		f.listen(topic)
	}
	for _, flow := range pkg.Flows {
		f.flow(flow)
	}
	if f.err != nil {
		return nil, f.err
	}

	out := jen.NewFile(pkg.Name)
	out.Add(f.imports.decl())
	for _, decl := range append(f.decls, f.keyDecls...) {
		out.Line().Add(decl)
	}
	var src bytes.Buffer
	if pkg.Constraint != "" {
		fmt.Fprintf(&src, "//go:build %s\n\n", pkg.Constraint)
	}
	if err := out.Render(&src); err != nil {
		return nil, fmt.Errorf("formatting the code for %s: %w", pkg.Path, err)
	}
	return src.Bytes(), nil
}

func (f *file) add(decl jen.Code) { f.decls = append(f.decls, decl) }

func (f *file) mats(name string) *jen.Statement {
	return f.imports.qualify(model.RuntimePath, "mats", name)
}

func (f *file) codegen(name string) *jen.Statement {
	return f.imports.qualify(model.CodegenPath, "codegen", name)
}

func (f *file) context() *jen.Statement {
	return f.imports.qualify("context", "context", "Context")
}

// node declares the parameter that most generated functions have.
func (f *file) node(name string) jen.Code { return jen.Id(name).Op("*").Add(f.mats("Node")) }

// options declares a variadic parameter of one of the runtime's option types.
func (f *file) options(typ string) jen.Code { return jen.Id("options").Op("...").Add(f.mats(typ)) }

func (f *file) typ(t model.Type) *jen.Statement {
	if t.PkgPath == f.pkg.Path {
		return jen.Id(t.Name)
	}
	return f.imports.qualify(t.PkgPath, t.PkgName, t.Name)
}

// param returns a name for a parameter of a function whose body mentions the
// given types, which the name must not shadow.
func param(name string, mentioned ...model.Type) string {
	for _, t := range mentioned {
		if t.Name == name {
			return param(name+"_", mentioned...)
		}
	}
	return name
}

// spaced puts a blank line between documented fields or methods.
func spaced(members []jen.Code) []jen.Code {
	for i := 1; i < len(members); i++ {
		members[i] = jen.Line().Add(members[i])
	}
	return members
}
