package gen

import (
	"context"
	"slices"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/escape"
	"github.com/matsgen/matsgen/gen/internal/load"
)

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
