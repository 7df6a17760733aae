package hosted

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"

	"github.com/matsgen/matsgen/gen/internal/directive"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// Source is one version of a repository, and what that imports.
type Source interface {
	// Files returns the hand-written Go files of a directory, by path.
	Files(dir string) map[string][]byte
	// Locate returns the directory of a package that the one in from imports, or "".
	Locate(from, importPath string) string
}

// A Tree parses the packages of a source, each when it is first needed.
type Tree struct {
	source   Source
	fset     *token.FileSet
	packages map[string]*pkg // by directory
}

// NewTree returns a tree that has read nothing yet.
func NewTree(source Source) *Tree {
	return &Tree{source, token.NewFileSet(), map[string]*pkg{"": {}}}
}

type pkg struct {
	dir, name string
	files     []*file
	topics    map[string]string // ids, by the name of the Subscribe function
}

type file struct {
	*ast.File
	pkg *pkg
}

func (t *Tree) in(dir string) *pkg {
	if t.packages[dir] != nil {
		return t.packages[dir]
	}
	p, sources := &pkg{dir: dir}, t.source.Files(dir)
	var set directive.Set
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		// What comes before a syntax error is still worth having.
		syntax, _ := parser.ParseFile(t.fset, name, sources[name], parser.ParseComments)
		if p.files = append(p.files, &file{syntax, p}); p.name == "" || p.name == "main" { // which may be a script beside it
			p.name = syntax.Name.Name
		}
		set.Scan(t.fset, syntax)
	}
	p.topics, t.packages[dir] = topicsOf(set), p
	return p
}

func (t *Tree) imported(f *file, importPath string) *pkg {
	return t.in(t.source.Locate(f.pkg.dir, importPath))
}

func (p *pkg) usesRuntime() bool {
	return slices.ContainsFunc(p.files, func(f *file) bool {
		return slices.ContainsFunc(f.Imports, func(spec *ast.ImportSpec) bool { return pathOf(spec) == model.RuntimePath })
	})
}

func pathOf(spec *ast.ImportSpec) string {
	importPath, _ := strconv.Unquote(spec.Path.Value)
	return importPath
}

var majorVersion = regexp.MustCompile(`/v\d+$`)

// providers returns the imports that a name may come from: the one that qualifies it, or else the dot imports.
func (t *Tree) providers(f *file, name ast.Expr) (paths []string) {
	qualifier := "."
	if selector, ok := name.(*ast.SelectorExpr); ok {
		id, ok := selector.X.(*ast.Ident)
		if !ok || declaration(id) != nil {
			return nil
		}
		if _, decl := f.pkg.lookup(id.Name); decl != nil {
			return nil
		}
		qualifier = id.Name
	}
	for _, spec := range f.Imports {
		if spec.Name != nil && spec.Name.Name == qualifier || spec.Name == nil && path.Base(majorVersion.ReplaceAllString(pathOf(spec), "")) == qualifier {
			paths = append(paths, pathOf(spec))
		}
	}
	if paths != nil || qualifier == "." {
		return paths
	}
	for _, spec := range f.Imports { // a package need not be named after its directory
		if spec.Name == nil && t.imported(f, pathOf(spec)).name == qualifier {
			return []string{pathOf(spec)}
		}
	}
	return nil
}

// declaration returns the node that declares a name within its own file, or nil.
// The parser's resolution is enough for names that stand for strings.
func declaration(id *ast.Ident) ast.Node {
	if id.Obj == nil {
		return nil
	}
	node, _ := id.Obj.Decl.(ast.Node)
	return node
}

// lookup returns the declaration of a package-level name, or nil.
func (p *pkg) lookup(name string) (*file, ast.Node) {
	for _, f := range p.files {
		if obj := f.Scope.Lookup(name); obj != nil { //nolint:staticcheck // as for declaration
			node, _ := obj.Decl.(ast.Node)
			return f, node
		}
	}
	return nil, nil
}
