package load

import (
	"cmp"
	"errors"
	"go/parser"
	"go/scanner"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/matsgen/matsgen/gen/internal/directive"
)

// A Package is what the hand-written files of a Go package declare.
type Package struct {
	Path string
	Name string // set only if the package may have directives
	Dir  string
	directive.Set
	// Incomplete is set if a syntax error kept a file out of the set.
	Incomplete bool

	// Checked holds the types of a root that has directives. It usually has
	// errors, since the generated symbols that its code uses are hidden.
	Checked *packages.Package

	excluded []string // files left out by build constraints
}

// OutputPath returns where the package's generated file belongs.
func (p *Package) OutputPath() string { return filepath.Join(p.Dir, OutputName) }

// HidesDirectives reports whether a file left out by build constraints may
// have directives.
func (p *Package) HidesDirectives() (bool, error) { return anyMentions(p.excluded) }

func (l *Loader) readAll(listed []*packages.Package) ([]*Package, error) {
	pkgs := make([]*Package, len(listed))
	for i, p := range listed {
		var err error
		if pkgs[i], err = l.readPackage(p); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(pkgs, func(a, b *Package) int { return cmp.Compare(a.Path, b.Path) })
	return pkgs, nil
}

func (l *Loader) readPackage(p *packages.Package) (*Package, error) {
	if pkg, ok := l.read[p.PkgPath]; ok {
		return pkg, nil
	}
	pkg := &Package{Path: p.PkgPath, Dir: p.Dir, excluded: handWritten(p.IgnoredFiles)}
	files := handWritten(p.GoFiles)
	mentioned, err := anyMentions(files)
	if err != nil {
		return nil, err
	}
	if mentioned {
		for _, name := range files {
			if err := l.readFile(pkg, name); err != nil {
				return nil, err
			}
		}
	}
	l.read[pkg.Path] = pkg
	return pkg, nil
}

func (l *Loader) readFile(pkg *Package, name string) error {
	file, err := parser.ParseFile(l.fset, name, nil, parser.ParseComments|parser.SkipObjectResolution)
	if syntax, ok := errors.AsType[scanner.ErrorList](err); ok {
		// The errors after a file's first are mostly its echoes.
		pkg.Problems.Addf(syntax[0].Pos, "syntax error: %s", syntax[0].Msg)
		pkg.Incomplete = true
		return nil
	} else if err != nil {
		return err
	}
	// The go command might take the name from stale output.
	pkg.Name = file.Name.Name
	pkg.Scan(l.fset, file)
	return nil
}

func handWritten(files []string) []string {
	files = slices.DeleteFunc(slices.Clone(files), func(name string) bool {
		return filepath.Base(name) == OutputName || filepath.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go")
	})
	slices.Sort(files)
	return files
}

func anyMentions(files []string) (bool, error) {
	for _, name := range files {
		src, err := os.ReadFile(name)
		if err != nil {
			return false, err
		}
		if directive.Mentioned(src) {
			return true, nil
		}
	}
	return false, nil
}
