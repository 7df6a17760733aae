package gen

import (
	"context"
	"errors"
	"go/token"
	"slices"

	"golang.org/x/tools/go/packages"

	"github.com/matsgen/matsgen/gen/graph"
	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/escape"
	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/internal/stub"
	"github.com/matsgen/matsgen/gen/internal/usage"
	"github.com/matsgen/matsgen/gen/model"
)

// The methods here read the hand-written code together with the result's files,
// whether or not those are on disk. They are for a result without diagnostics.

// Warnings returns what is probably a mistake, but does not prevent generation.
func (r *Result) Warnings(ctx context.Context) ([]Diagnostic, error) {
	var warnings diag.List
	var suspects []*load.Package
	for _, root := range r.analysis.roots {
		warnings = append(warnings, root.Warnings...)
		if root.UsesRuntime && slices.ContainsFunc(root.Syntax, escape.Suspect) {
			suspects = append(suspects, root)
		}
	}
	checked, err := r.complete(ctx, suspects)
	for _, pkg := range checked {
		warnings = append(warnings, escape.Find(pkg)...)
	}
	return warnings.Sorted(r.analysis.dir), err
}

// Graph returns who calls whom in the packages, and a diagnostic for each of
// their endpoints that none of them calls.
func (r *Result) Graph(ctx context.Context) (*graph.Graph, []Diagnostic, error) {
	_, index, err := r.index(ctx)
	if err != nil {
		return nil, nil, err
	}
	g := index.Graph(r.Packages)
	uncalled := make(map[string]token.Position)
	for _, pkg := range r.Packages {
		for _, flow := range pkg.Flows {
			if _, ok := uncalled[flow.Endpoint.ID]; !ok {
				uncalled[flow.Endpoint.ID] = flow.Pos
			}
		}
		for _, e := range pkg.Endpoints {
			uncalled[e.ID] = e.Pos
		}
	}
	var findings diag.List
	for id, pos := range uncalled {
		if g.Uncalled(graph.Node{Kind: graph.Endpoint, Name: id}) {
			findings.Addf(pos, "nothing in these packages calls %s; remove it, unless its callers are elsewhere", id)
		}
	}
	return g, findings.Sorted(r.analysis.dir), nil
}

// Stubs returns new files, with a skeleton for each handler that is missing.
func (r *Result) Stubs(ctx context.Context) ([]File, error) {
	checked, index, err := r.index(ctx)
	if err != nil {
		return nil, err
	}
	var pkgs []stub.Package
	for i, root := range r.analysis.roots {
		pkgs = append(pkgs, stub.Package{Source: root, Model: r.analysis.models[root], Types: checked[i].Types})
	}
	stubs, err := stub.Missing(pkgs, index)
	var files []File
	for _, s := range stubs {
		files = append(files, File(s))
	}
	return files, err
}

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
	if len(r.Packages) > 0 {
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

func (r *Result) complete(ctx context.Context, roots []*load.Package) ([]*packages.Package, error) {
	output := make(map[string][]byte, len(r.Files))
	for _, file := range r.Files {
		output[file.Path] = file.Content
	}
	return r.analysis.loader.Complete(ctx, roots, output)
}
