package load

import (
	"context"
	"go/types"

	"golang.org/x/tools/go/packages"
)

// Source returns a package that a type-checked one depends on, with its syntax and
// all its declarations. If its importers see it through export data, these types
// are a second set, and are not identical to theirs.
func (l *Loader) Source(ctx context.Context, path string) (*packages.Package, error) {
	if p := l.rechecked[path]; p != nil {
		return p, nil
	}
	c := l.handWritten
	checked, err := c.checkAll(ctx, []string{path})
	if err != nil {
		return nil, err
	}
	p := checked[0]
	if !c.fromSource(path) {
		if err := c.gatherFiles(ctx, path); err != nil {
			return nil, err
		}
		if err := c.require(ctx, importPaths(c.files[path])); err != nil {
			return nil, err
		}
		p = &packages.Package{ID: path, PkgPath: path, Name: p.Name, Fset: c.fset, Syntax: c.files[path], Types: types.NewPackage(path, p.Name)}
		c.checkSource(p)
	}
	l.rechecked[path] = p
	return p, c.err
}
