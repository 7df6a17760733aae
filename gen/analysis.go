package gen

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/matsgen/matsgen/gen/internal/check"
	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/internal/model"
	"github.com/matsgen/matsgen/gen/internal/resolve"
)

// An analysis is what one run has learned of the packages that match its patterns.
type analysis struct {
	dir      string
	loader   *load.Loader
	resolver *resolve.Resolver
	roots    []*load.Package
	models   map[*load.Package]*model.Package // of the roots that have directives
	problems diag.List
}

func analyze(ctx context.Context, config Config) (*analysis, error) {
	dir, err := filepath.Abs(config.Dir)
	if err != nil {
		return nil, err
	}
	if len(config.Patterns) == 0 {
		config.Patterns = []string{"."}
	}
	loader, err := load.New(ctx, dir, config.Tags)
	if err != nil {
		return nil, err
	}
	roots, err := loader.Roots(ctx, config.Patterns)
	if err != nil {
		return nil, err
	}

	a := &analysis{dir: dir, loader: loader, resolver: resolve.New(loader, roots), roots: roots, models: make(map[*load.Package]*model.Package)}
	for _, root := range roots {
		before := len(a.problems)
		a.problems = append(a.problems, root.Problems...)
		if root.Checked != nil {
			if err := a.addModel(ctx, root); err != nil {
				return nil, err
			}
		}
		if len(a.problems) > before {
			a.problems = append(a.problems, root.NewerGo()...)
		}
	}
	a.problems = append(a.problems, check.GotoLoops(slices.Collect(maps.Values(a.models)))...)
	return a, nil
}

// addModel builds and checks the model of a root.
func (a *analysis) addModel(ctx context.Context, root *load.Package) error {
	pkg, unresolved, err := a.resolver.Package(ctx, root)
	if err != nil {
		return err
	}
	cycles, err := a.resolver.ImportCycles(ctx, root)
	if err != nil {
		return err
	}
	mismatches, err := check.Agreement(ctx, pkg, a.loader)
	if err != nil {
		return err
	}
	unsafe, err := checkContracts(ctx, a.loader, root, pkg)
	if err != nil {
		return err
	}
	dotted, err := a.dotImports(ctx, root)
	if err != nil {
		return err
	}
	a.models[root] = pkg
	a.problems = append(a.problems, slices.Concat(unresolved, cycles, mismatches, unsafe, check.Names(pkg, dotted), root.Occupied())...)
	return nil
}

// dotImports returns what a root's dot imports declare. Their generated names
// come from their directives, since their output may be missing or stale.
func (a *analysis) dotImports(ctx context.Context, root *load.Package) ([]check.DotImport, error) {
	var imports []check.DotImport
	for _, file := range root.Syntax {
		for _, spec := range file.Imports {
			path, _ := strconv.Unquote(spec.Path.Value)
			imported := root.Checked.Imports[path]
			if spec.Name == nil || spec.Name.Name != "." || imported == nil || !imported.Types.Complete() {
				continue
			}
			source, err := a.loader.Import(ctx, path)
			if err != nil {
				return nil, err
			}
			pkg, _, err := a.resolver.Package(ctx, source) // its mistakes are for its own run to report
			if err != nil {
				return nil, err
			}
			names := slices.Concat(imported.Types.Scope().Names(), check.Generated(pkg))
			imports = append(imports, check.DotImport{Pos: root.Checked.Fset.Position(spec.Pos()), Names: names})
		}
	}
	return imports, nil
}
