package load

// A Location says where a package's source is.
type Location struct {
	Name     string
	Dir      string
	Files    []string // the hand-written ones
	Standard bool
	// GoMod is the go.mod of its module if that is in the workspace, or else empty.
	GoMod string
}

// Locate finds a package that a type-checked one depends on, without reading
// it. The result is zero if there is no such package.
func (l *Loader) Locate(path string) Location {
	p := l.listing(path)
	if p == nil {
		return Location{}
	}
	location := Location{Name: p.Name, Dir: p.Dir, Files: handWritten(p.GoFiles), Standard: p.standard()}
	if p.inWorkspace() {
		location.GoMod = p.Module.GoMod
	}
	return location
}
