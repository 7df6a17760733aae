package gen

import (
	"context"
	"fmt"
	"slices"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/output"
	"github.com/matsgen/matsgen/gen/internal/stub"
)

// A Change is a generated file that is stale, missing or orphaned.
type Change struct {
	Path string // relative to [Config.Dir]
	Old  []byte // nil if the file is missing
	New  []byte // nil if the file is an orphan
}

// Changes returns what [Result.Write] would change.
func (r *Result) Changes() ([]Change, error) {
	differing, err := output.Changes(r.files)
	var changes []Change
	for _, file := range differing {
		changes = append(changes, Change{Path: diag.Relative(r.analysis.dir, file.Path), Old: file.Old, New: file.Content})
	}
	return changes, err
}

// Include adds the files of another result to those that r compares and writes.
// It fails if both have the same file.
func (r *Result) Include(other *Result) error {
	for _, file := range other.files {
		if slices.ContainsFunc(r.files, func(own output.File) bool { return own.Path == file.Path }) {
			return fmt.Errorf("%s is generated twice; give each run a directory of its own", diag.Relative(r.analysis.dir, file.Path))
		}
		r.files = append(r.files, file)
	}
	return nil
}

// Write brings the generated files on disk up to date, and removes the orphans.
func (r *Result) Write() error { return output.Write(r.files) }

// WriteWithStubs is Write, and also creates files with a skeleton for each
// handler that is missing. It returns their paths, relative to [Config.Dir].
func (r *Result) WriteWithStubs(ctx context.Context) ([]string, error) {
	checked, index, err := r.index(ctx)
	if err != nil {
		return nil, err
	}
	var pkgs []stub.Package
	for i, root := range r.analysis.roots {
		pkgs = append(pkgs, stub.Package{Source: root, Model: r.analysis.models[root], Types: checked[i].Types})
	}
	stubs, err := stub.Missing(pkgs, index)
	if err != nil {
		return nil, err
	}
	if err := r.Write(); err != nil {
		return nil, err
	}
	return create(r.analysis.dir, stubs)
}

// create writes new files for the user to edit, and returns their paths relative to dir.
func create(dir string, files []output.File) ([]string, error) {
	if err := output.Create(files); err != nil {
		return nil, err
	}
	var paths []string
	for _, file := range files {
		paths = append(paths, diag.Relative(dir, file.Path))
	}
	return paths, nil
}
