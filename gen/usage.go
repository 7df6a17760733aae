package gen

import (
	"context"
	"errors"

	"golang.org/x/tools/go/packages"

	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/internal/model"
	"github.com/matsgen/matsgen/gen/internal/usage"
)

// index returns the roots, completely checked, and their uses of generated code.
func (r *Result) index(ctx context.Context) ([]*packages.Package, *usage.Index, error) {
	a := r.analysis
	checked, err := r.complete(ctx, a.roots)
	if err != nil {
		return nil, nil, err
	}
	for _, root := range a.roots {
		if len(root.SyntaxErrors) > 0 { // what is in that file would seem to be missing
			return nil, nil, errors.New(root.SyntaxErrors.Sorted(a.dir)[0].String())
		}
	}
	if len(r.packages) > 0 {
		if _, err := a.loader.Import(ctx, model.RuntimePath); errors.Is(err, load.ErrNotFound) {
			return nil, nil, errors.New("the module cannot import " + model.RuntimePath + "; add it with go get")
		}
	}
	index, err := usage.NewIndex(checked, func(path string) (*model.Package, error) {
		pkg, err := a.loader.Import(ctx, path)
		if err != nil {
			return nil, err
		}
		m, _, err := a.resolver.Package(ctx, pkg)
		return m, err
	})
	return checked, index, err
}

// complete type-checks the hand-written code of roots together with the result's
// files, whether or not those are on disk.
func (r *Result) complete(ctx context.Context, roots []*load.Package) ([]*packages.Package, error) {
	output := make(map[string][]byte, len(r.files))
	for _, file := range r.files {
		output[file.Path] = file.Content
	}
	return r.analysis.loader.Complete(ctx, roots, output)
}
