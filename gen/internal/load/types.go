package load

import (
	"context"
	"go/types"
	"slices"

	"golang.org/x/tools/go/packages"
)

// typeCheck sets Checked on each root that has directives and parses.
func (l *Loader) typeCheck(ctx context.Context, roots []*Package) error {
	roots = slices.DeleteFunc(slices.Clone(roots), func(pkg *Package) bool { return !pkg.Annotated() || pkg.Incomplete })
	checked, err := l.handWritten.checkAll(ctx, pathsOf(roots))
	for i, p := range checked {
		roots[i].Checked = p
	}
	return err
}

// Types returns the named packages by path, without their generated symbols.
// Their types can be compared with each other's, and with those of the roots.
func (l *Loader) Types(ctx context.Context, paths []string) (map[string]*types.Package, error) {
	checked, err := l.handWritten.checkAll(ctx, paths)
	byPath := make(map[string]*types.Package, len(checked))
	for _, p := range checked {
		byPath[p.PkgPath] = p.Types
	}
	return byPath, err
}

// Complete type-checks roots as the compiler will once output is written: with
// generated code and function bodies. Output holds files' contents by path, and
// nil for a file that is to go. The results have TypesInfo and may have errors.
func (l *Loader) Complete(ctx context.Context, roots []*Package, output map[string][]byte) ([]*packages.Package, error) {
	c := l.newChecker()
	c.output = output
	for _, root := range roots {
		c.bodies[root.Path] = true
	}
	return c.checkAll(ctx, pathsOf(roots))
}

func pathsOf(pkgs []*Package) []string {
	paths := make([]string, len(pkgs))
	for i, pkg := range pkgs {
		paths[i] = pkg.Path
	}
	return paths
}

// Check type-checks the hand-written files of packages in any module.
func (l *Loader) Check(ctx context.Context, paths []string) ([]*packages.Package, error) {
	return l.handWritten.checkAll(ctx, paths)
}
