package load

import (
	"context"

	"golang.org/x/tools/go/packages"
)

// A Home says where a package's source is.
type Home struct {
	Name     string
	Dir      string
	Files    []string // the hand-written ones
	Standard bool
	// GoMod is the go.mod of its module if that is in the workspace, or else empty.
	GoMod string
}

// Home locates a package that a type-checked one depends on, without reading
// it. The result is zero if there is no such package.
func (l *Loader) Home(path string) Home {
	p := l.listing(path)
	if p == nil {
		return Home{}
	}
	home := Home{Name: p.Name, Dir: p.Dir, Files: handWritten(p.GoFiles), Standard: p.standard()}
	if p.inWorkspace() {
		home.GoMod = p.Module.GoMod
	}
	return home
}

// Check type-checks the hand-written files of packages in any module.
func (l *Loader) Check(ctx context.Context, paths []string) ([]*packages.Package, error) {
	return l.handWritten.checkAll(ctx, paths)
}
