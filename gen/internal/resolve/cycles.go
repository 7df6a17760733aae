package resolve

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/load"
)

// ImportCycles reports each import that only root's generated code has, and
// that leads back to root.
func (r *Resolver) ImportCycles(ctx context.Context, root *load.Package) (diag.List, error) {
	added, err := r.addedImports(ctx, root)
	if err != nil {
		return nil, err
	}
	var problems diag.List
	for _, first := range added {
		chain, err := r.chain(ctx, first, root, make(map[*load.Package]bool))
		if err != nil {
			return nil, err
		}
		if chain != nil {
			problems.Addf(r.resolved[root].imported[first.Path],
				"the generated code would close an import cycle: %s imports %s; move the contract to a package of its own",
				root.Path, strings.Join(chain, ", which imports "))
		}
	}
	return problems, nil
}

// chain returns the paths of a chain of imports, with both its ends, or nil.
func (r *Resolver) chain(ctx context.Context, from, to *load.Package, seen map[*load.Package]bool) ([]string, error) {
	if from == to {
		return []string{to.Path}, nil
	}
	// Other modules can import this one too, but they are too many to read for that.
	if seen[from] || !from.InWorkspace() {
		return nil, nil
	}
	seen[from] = true
	written, err := r.writtenImports(ctx, from)
	if err != nil {
		return nil, err
	}
	added, err := r.addedImports(ctx, from)
	if err != nil {
		return nil, err
	}
	for _, next := range slices.Concat(written, added) {
		if rest, err := r.chain(ctx, next, to, seen); rest != nil || err != nil {
			return append([]string{from.Path}, rest...), err
		}
	}
	return nil, nil
}

// addedImports returns the packages that pkg imports only in its generated code.
func (r *Resolver) addedImports(ctx context.Context, pkg *load.Package) ([]*load.Package, error) {
	s, err := r.resolve(ctx, pkg)
	if err != nil || len(s.imported) == 0 {
		return nil, err
	}
	written, err := r.writtenImports(ctx, pkg)
	if err != nil {
		return nil, err
	}
	var added []*load.Package
	for _, path := range slices.Sorted(maps.Keys(s.imported)) {
		imported, err := r.loader.Import(ctx, path)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(written, imported) {
			added = append(added, imported)
		}
	}
	return added, nil
}
