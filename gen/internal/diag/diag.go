// Package diag gathers findings in the user's source, so that one run can
// report them all.
package diag

import (
	"cmp"
	"fmt"
	"go/token"
	"path/filepath"
	"slices"
)

// A Diagnostic says what is wrong at a position, and how to fix it.
type Diagnostic struct {
	Pos     token.Position
	Message string
}

// String formats the diagnostic as a compiler would: "file:line:col: message".
func (d Diagnostic) String() string { return d.Pos.String() + ": " + d.Message }

// A List accumulates diagnostics.
type List []Diagnostic

// Addf appends a diagnostic.
func (l *List) Addf(pos token.Position, format string, args ...any) {
	*l = append(*l, Diagnostic{Pos: pos, Message: fmt.Sprintf(format, args...)})
}

// Sorted returns the diagnostics in source order and without repeats, with
// file names relative to dir.
func (l List) Sorted(dir string) List {
	sorted := slices.Clone(l)
	for i := range sorted {
		sorted[i].Pos.Filename = Relative(dir, sorted[i].Pos.Filename)
	}
	slices.SortFunc(sorted, func(a, b Diagnostic) int {
		return cmp.Or(
			cmp.Compare(a.Pos.Filename, b.Pos.Filename),
			cmp.Compare(a.Pos.Line, b.Pos.Line),
			cmp.Compare(a.Pos.Column, b.Pos.Column),
			cmp.Compare(a.Message, b.Message),
		)
	})
	return slices.Compact(sorted)
}

// Relative returns path as seen from dir, if it can. Both are absolute.
func Relative(dir, path string) string {
	if rel, err := filepath.Rel(dir, path); err == nil {
		return rel
	}
	return path
}

// Nearby names a position in the same package as the diagnostic that mentions it.
func Nearby(pos token.Position) string {
	return fmt.Sprintf("%s:%d", filepath.Base(pos.Filename), pos.Line)
}
