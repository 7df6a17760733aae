package load

import (
	"bytes"
	"go/ast"
	"go/token"
	"os"
	"path/filepath"

	"golang.org/x/tools/go/packages"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/directive"
)

// A Package is what the hand-written files of a Go package declare.
type Package struct {
	Path string
	Name string
	Dir  string
	directive.Set
	// Incomplete is set if a syntax error kept a file out of the set.
	Incomplete bool
	// Syntax is the hand-written files, if they may have directives or use the runtime.
	Syntax []*ast.File
	// SyntaxErrors are those of the files that Syntax lacks.
	SyntaxErrors diag.List
	// UsesRuntime is set if one of them seems to import the runtime.
	UsesRuntime bool

	// The rest is only for a root.

	// Declared locates the package-level names, including those of its tests.
	Declared map[string]token.Position
	// Constraint is the build constraint of its annotated files, or empty.
	Constraint string
	Warnings   diag.List
	// Checked holds its types, if it has directives. It may have errors,
	// since the generated symbols that its declarations use are hidden.
	Checked *packages.Package

	listing *listing
	fset    *token.FileSet
}

// OutputPath returns where the package's generated file belongs.
func (p *Package) OutputPath() string { return filepath.Join(p.Dir, OutputName) }

// Occupied reports a hand-written file at the output's path. One that does not
// parse, or declares nothing, is taken for damaged output.
func (p *Package) Occupied() (problems diag.List) {
	src, err := os.ReadFile(p.OutputPath())
	if err != nil || bytes.Contains(src, []byte(Signature)) {
		return nil
	}
	if file, err := p.parseFile(p.OutputPath(), src); err == nil && len(file.Decls) > 0 {
		problems.Addf(p.fset.Position(file.Package), "%s lacks matsgen's header, and generating would replace its code; rename the file, or delete it", OutputName)
	}
	return problems
}

// InWorkspace reports whether the package is of the current module or workspace.
func (p *Package) InWorkspace() bool { return p.listing.inWorkspace() }

// HidesDirectives reports whether a file left out by build constraints has directives.
func (p *Package) HidesDirectives() (bool, error) {
	hidden, err := p.hidden()
	return hidden.Annotated(), err
}
