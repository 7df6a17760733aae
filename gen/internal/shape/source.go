package shape

import (
	"bytes"
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/matsgen/matsgen/gen/internal/load"
)

// A source finds in declarations what go/types does not keep. Most packages come
// from export data, so their files are parsed here, each when first needed.
type source struct {
	loader    *load.Loader
	root      *packages.Package
	loaded    map[string]*packages.Package // the root, and such of its dependencies as have types
	locations map[string]load.Location
	files     map[string]*ast.File // nil if unreadable
	indexed   map[string]bool
	decls     map[site]declaration
}

// A site locates a declared name with no more than export data knows of it.
type site struct {
	file string
	line int
	name string
}

// A declaration is that of a type, a field or a MarshalJSON method.
type declaration struct {
	name *ast.Ident
	doc  *ast.CommentGroup
	base ast.Expr // what a type is defined from
	file *ast.File
	body *ast.BlockStmt
}

func newSource(loader *load.Loader, root *packages.Package) *source {
	s := &source{
		loader:    loader,
		root:      root,
		loaded:    make(map[string]*packages.Package),
		locations: make(map[string]load.Location),
		files:     make(map[string]*ast.File),
		indexed:   make(map[string]bool),
		decls:     make(map[site]declaration),
	}
	for pkg := range packages.Postorder([]*packages.Package{root}) {
		s.loaded[pkg.PkgPath] = pkg
		for _, file := range pkg.Syntax {
			s.files[pkg.Fset.File(file.FileStart).Name()] = file
		}
	}
	return s
}

func (s *source) locate(path string) load.Location {
	if _, ok := s.locations[path]; !ok {
		s.locations[path] = s.loader.Locate(path)
	}
	return s.locations[path]
}

// owns reports whether obj is declared in the root's module.
func (s *source) owns(obj types.Object) bool {
	goMod := s.locate(obj.Pkg().Path()).GoMod
	return goMod != "" && goMod == s.locate(s.root.PkgPath).GoMod
}

// describe returns the doc comment of a type or field and, if the root's module
// declares it, its position.
func (s *source) describe(obj types.Object) (doc string, pos token.Position) {
	decl, found := s.declaration(obj)
	switch {
	case !s.owns(obj):
	case found:
		pos = s.root.Fset.Position(decl.name.Pos())
	default:
		pos = s.root.Fset.Position(obj.Pos())
	}
	return decl.doc.Text(), pos
}

func (s *source) declaration(obj types.Object) (declaration, bool) {
	pkg := s.locate(obj.Pkg().Path())
	if pkg.Standard { // its comments are about Go, not data
		return declaration{}, false
	}
	// Under -trimpath, export data has no true directory.
	pos := s.root.Fset.PositionFor(obj.Pos(), false)
	name := filepath.Join(pkg.Dir, filepath.Base(pos.Filename))
	if !s.indexed[name] {
		s.indexed[name] = true
		if file := s.parse(name); file != nil {
			s.index(name, file)
		}
	}
	decl, ok := s.decls[site{name, pos.Line, obj.Name()}]
	return decl, ok
}

func (s *source) parse(name string) *ast.File {
	if _, ok := s.files[name]; !ok {
		// The compiler reports a file that does not parse.
		s.files[name], _ = parser.ParseFile(s.root.Fset, name, nil, parser.ParseComments|parser.SkipObjectResolution)
	}
	return s.files[name]
}

func (s *source) index(name string, file *ast.File) {
	add := func(decl declaration) {
		s.decls[site{name, s.root.Fset.PositionFor(decl.name.Pos(), false).Line, decl.name.Name}] = decl
	}
	var groupDoc *ast.CommentGroup
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Name.Name == "MarshalJSON" && node.Body != nil {
				add(declaration{name: node.Name, body: node.Body})
			}
			return false
		case *ast.GenDecl:
			if groupDoc = nil; len(node.Specs) == 1 {
				groupDoc = node.Doc
			}
			return node.Tok == token.TYPE
		case *ast.TypeSpec:
			add(declaration{name: node.Name, doc: cmp.Or(node.Doc, groupDoc), base: node.Type, file: file})
		case *ast.Field:
			names := node.Names
			if _, embedded := typeNameIn(node.Type); len(names) == 0 && embedded != nil {
				names = []*ast.Ident{embedded}
			}
			for _, name := range names {
				add(declaration{name: name, doc: cmp.Or(node.Doc, node.Comment)})
			}
		}
		return true
	})
}

// typeNameIn finds the name in T, *T, pkg.T or T[A]. It is nil for a type literal.
func typeNameIn(expr ast.Expr) (pkg string, name *ast.Ident) {
	switch expr := ast.Unparen(expr).(type) {
	case *ast.Ident:
		return "", expr
	case *ast.SelectorExpr:
		return types.ExprString(expr.X), expr.Sel
	case *ast.StarExpr:
		return typeNameIn(expr.X)
	case *ast.IndexExpr:
		return typeNameIn(expr.X)
	case *ast.IndexListExpr:
		return typeNameIn(expr.X)
	}
	return "", nil
}

// mentioning returns the files of a package that contain text.
func (s *source) mentioning(path, text string) []*ast.File {
	var files []*ast.File
	for _, name := range s.locate(path).Files {
		if src, err := os.ReadFile(name); err == nil && bytes.Contains(src, []byte(text)) && s.parse(name) != nil {
			files = append(files, s.files[name])
		}
	}
	return files
}

// typeError returns the type checker's complaint about the line.
func (s *source) typeError(at token.Position) string {
	for pkg := range packages.Postorder([]*packages.Package{s.root}) {
		for _, err := range pkg.TypeErrors {
			if pos := err.Fset.Position(err.Pos); pos.Filename == at.Filename && pos.Line == at.Line {
				message, _, _ := strings.Cut(err.Msg, "\n")
				return message
			}
		}
	}
	return "an import is missing or does not compile"
}
