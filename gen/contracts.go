package gen

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/internal/model"
	"github.com/matsgen/matsgen/gen/internal/shape"
)

// checkContracts examines the types that travel in the messages of pkg, the
// model of root, and sets their shapes.
func checkContracts(ctx context.Context, loader *load.Loader, root *load.Package, pkg *model.Package) (diag.List, error) {
	problems, err := shape.Assign(ctx, loader, root.Checked, pkg.Carried())
	return problems, cmp.Or(err, ctx.Err())
}

// shapeForeign sets the shapes of the endpoints that the packages' flows use but
// other packages declare, in any module. Generation does without them.
func (r *Result) shapeForeign(ctx context.Context) error {
	missing := make(map[string][]*model.Type) // by package path
	for _, pkg := range r.packages {
		for _, flow := range pkg.Flows {
			for _, e := range flow.Names() {
				for _, t := range []*model.Type{&e.Request, e.Reply} {
					if t != nil && t.Shape == nil {
						missing[t.PkgPath] = append(missing[t.PkgPath], t)
					}
				}
			}
		}
	}
	checked, err := r.analysis.loader.Check(ctx, slices.Sorted(maps.Keys(missing)))
	if err != nil {
		return err
	}
	for _, pkg := range checked {
		// What it finds is for that package's own run to report.
		if _, err := shape.Assign(ctx, r.analysis.loader, pkg, missing[pkg.PkgPath]); err != nil {
			return err
		}
	}
	return nil
}
