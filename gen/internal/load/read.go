package load

import (
	"bytes"
	"cmp"
	"errors"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/gen/internal/directive"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// readAll returns the packages sorted by path, and reads those that are new.
func (l *Loader) readAll(listed []*listing, read func(*Package) error) ([]*Package, error) {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	pkgs := make([]*Package, len(listed))
	for i, p := range listed {
		if pkgs[i] = l.read[p.PkgPath]; pkgs[i] == nil {
			pkgs[i] = &Package{Path: p.PkgPath, Name: p.Name, Dir: p.Dir, listing: p, fset: l.fset}
			l.read[p.PkgPath] = pkgs[i]
			group.Go(func() error { return read(pkgs[i]) })
		}
	}
	err := group.Wait()
	slices.SortFunc(pkgs, func(a, b *Package) int { return cmp.Compare(a.Path, b.Path) })
	return pkgs, err
}

// read finds the package's directives. Most packages need no parsing for that.
func (p *Package) read() error {
	mentioned := false
	for _, name := range handWritten(p.listing.sources) {
		src, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		mentioned = mentioned || directive.Mentioned(src)
		p.UsesRuntime = p.UsesRuntime || bytes.Contains(src, []byte(model.RuntimePath))
	}
	if !mentioned {
		return nil
	}
	if err := p.parse(); err != nil {
		return err
	}
	p.Problems, p.Incomplete = slices.Clone(p.SyntaxErrors), len(p.SyntaxErrors) > 0
	for _, file := range p.Syntax {
		p.Scan(p.fset, file)
	}
	return nil
}

func (p *Package) readAsRoot() error {
	if err := p.read(); err != nil {
		return err
	}
	if p.UsesRuntime {
		if err := p.parse(); err != nil {
			return err
		}
	}
	p.Declared = make(map[string]token.Position)
	for _, file := range p.Syntax {
		p.declare(file)
	}
	return errors.Join(p.readTests(), p.constrain())
}

// parse sets Syntax, once. A file with a syntax error is left out.
func (p *Package) parse() error {
	if p.Syntax != nil {
		return nil
	}
	p.Syntax = []*ast.File{}
	for _, name := range handWritten(p.listing.sources) {
		file, err := p.parseFile(name, nil)
		if syntax, ok := errors.AsType[scanner.ErrorList](err); ok {
			// The errors after a file's first mostly follow from it.
			p.SyntaxErrors.Addf(syntax[0].Pos, "syntax error: %s", syntax[0].Msg)
			continue
		} else if err != nil {
			return err
		}
		// The go command might take the name from stale output.
		p.Name = file.Name.Name
		p.Syntax = append(p.Syntax, file)
	}
	return nil
}

// parseFile parses src, or the named file if that is nil.
func (p *Package) parseFile(name string, src []byte) (file *ast.File, err error) {
	if src == nil {
		if src, err = os.ReadFile(name); err != nil {
			return nil, err
		}
	}
	return parser.ParseFile(p.fset, name, src, parser.ParseComments|parser.SkipObjectResolution)
}

// readTests reports directives in test files, and notes the names that they take.
func (p *Package) readTests() error {
	annotated := p.Annotated()
	for _, name := range p.listing.tests {
		src, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		if !annotated && !directive.Mentioned(src) {
			continue
		}
		file, _ := p.parseFile(name, src) // a test's syntax errors do not affect the output
		p.ScanTest(p.fset, file)
		if file.Name.Name == p.Name {
			p.declare(file)
		}
	}
	return nil
}

func (p *Package) declare(file *ast.File) {
	add := func(names ...*ast.Ident) {
		for _, name := range names {
			p.Declared[name.Name] = p.fset.Position(name.Pos())
		}
	}
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			if decl.Recv == nil {
				add(decl.Name)
			}
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				switch spec := spec.(type) {
				case *ast.TypeSpec:
					add(spec.Name)
				case *ast.ValueSpec:
					add(spec.Names...)
				}
			}
		}
	}
}

// handWritten returns the hand-written files among paths, sorted.
func handWritten(paths []string) []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(paths)), func(path string) bool { return !IsHandWritten(path) })
}

// IsHandWritten reports whether path is of a Go file that is neither output nor a test.
func IsHandWritten(path string) bool {
	return filepath.Ext(path) == ".go" && filepath.Base(path) != OutputName && !strings.HasSuffix(path, "_test.go")
}

// importPaths returns the packages that the files import, sorted.
func importPaths(files []*ast.File) []string {
	var paths []string
	for _, file := range files {
		for _, spec := range file.Imports {
			if path, err := strconv.Unquote(spec.Path.Value); err == nil && path != "C" && path != "unsafe" {
				paths = append(paths, path)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
