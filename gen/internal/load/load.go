// Package load finds packages and reads their directives and types.
//
// Only the packages to generate for are type-checked. Those that merely hold
// the contracts they refer to are parsed, and only when an id is looked up,
// unless two types of different names have to be compared.
package load

import (
	"context"
	"errors"
	"fmt"
	"go/token"
	"maps"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

const (
	// OutputName is the name of a package's generated file.
	OutputName = "mats_gen.go"
	// Tag is the build tag that hides generated files while loading, so that
	// old output is never input.
	Tag = "matsgen"
)

const listMode = packages.NeedName | packages.NeedFiles | packages.NeedModule

// A Loader runs the go command in one directory, and reads each package once.
type Loader struct {
	dir  string
	tags []string
	fset *token.FileSet

	read      map[string]*Package // by import path
	workspace []*Package          // nil until asked for
	overlay   map[string][]byte   // stand-ins for damaged output, by file name
}

// New returns a loader that adds tags to the build tags in GOFLAGS.
func New(ctx context.Context, dir string, tags []string) (*Loader, error) {
	// A -tags flag replaces the one in GOFLAGS, so the two are merged here.
	cmd := exec.CommandContext(ctx, "go", "env", "GOFLAGS")
	cmd.Dir = dir
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("go env: %w: %s", err, strings.TrimSpace(string(exit.Stderr)))
	} else if err != nil {
		return nil, fmt.Errorf("go env: %w", err)
	}
	var inherited []string
	for flag := range strings.FieldsSeq(string(out)) {
		if list, ok := strings.CutPrefix(strings.TrimLeft(flag, "-"), "tags="); ok {
			inherited = strings.Split(list, ",")
		}
	}
	return &Loader{dir: dir, tags: append(inherited, tags...), fset: token.NewFileSet(), read: make(map[string]*Package)}, nil
}

// Roots returns the packages that match the patterns, sorted by path. Those
// with directives are type-checked.
func (l *Loader) Roots(ctx context.Context, patterns []string) ([]*Package, error) {
	listed, err := l.list(ctx, patterns...)
	if err != nil {
		return nil, err
	}
	if len(listed) == 0 {
		return nil, fmt.Errorf("no packages match %s", strings.Join(patterns, " "))
	}
	for _, p := range listed {
		if err := missing(p); err != nil {
			return nil, err
		}
		if p.PkgPath == "command-line-arguments" {
			return nil, errors.New("the arguments are files; name their package, as in . or ./api")
		}
		if p.Module == nil || !p.Module.Main {
			return nil, fmt.Errorf("%s is outside the current module or workspace; run matsgen in its own", p.PkgPath)
		}
	}
	roots, err := l.readAll(listed)
	if err != nil {
		return nil, err
	}
	return roots, l.typeCheck(ctx, roots)
}

// Imports returns the packages that a root's hand-written files import,
// except for the standard library.
func (l *Loader) Imports(root *Package) ([]*Package, error) {
	imports := slices.Collect(maps.Values(root.Checked.Imports))
	return l.readAll(slices.DeleteFunc(imports, func(p *packages.Package) bool { return p.Module == nil }))
}

// Import returns the package with the given import path.
func (l *Loader) Import(ctx context.Context, path string) (*Package, error) {
	if pkg, ok := l.read[path]; ok {
		return pkg, nil
	}
	listed, err := l.list(ctx, path)
	if err != nil {
		return nil, err
	}
	if len(listed) != 1 || listed[0].PkgPath != path || missing(listed[0]) != nil {
		return nil, ErrNotFound
	}
	return l.readPackage(listed[0])
}

// ErrNotFound means that no module of the build provides an import path.
var ErrNotFound = errors.New("package not found")

// Workspace returns every package of the current module or workspace.
func (l *Loader) Workspace(ctx context.Context) ([]*Package, error) {
	if l.workspace != nil {
		return l.workspace, nil
	}
	listed, err := l.list(ctx, "work")
	if err != nil {
		return nil, err
	}
	l.workspace, err = l.readAll(listed)
	return l.workspace, err
}

// list finds packages without compiling them. It leaves Tag unset, so that it
// also finds a directory in which only the generated file is left.
func (l *Loader) list(ctx context.Context, patterns ...string) ([]*packages.Package, error) {
	return l.run(&packages.Config{Context: ctx, Mode: listMode}, l.tags, patterns)
}

func (l *Loader) run(config *packages.Config, tags, patterns []string) ([]*packages.Package, error) {
	config.Dir = l.dir
	config.BuildFlags = []string{"-tags=" + strings.Join(tags, ",")}
	pkgs, err := packages.Load(config, patterns...)
	if err != nil {
		return nil, fmt.Errorf("loading packages: %w", err)
	}
	return pkgs, nil
}

// missing returns the go command's complaint about a package without files.
// Its other complaints may be about the old output, and so are ignored.
func missing(p *packages.Package) error {
	if len(p.GoFiles)+len(p.IgnoredFiles) == 0 && len(p.Errors) > 0 {
		return errors.New(p.Errors[0].Msg)
	}
	return nil
}
