package gen

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/matsgen/matsgen/gen/internal/emit"
	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/internal/lock"
	"github.com/matsgen/matsgen/gen/internal/model"
	"github.com/matsgen/matsgen/gen/internal/output"
)

// render returns the packages that have a model, their files, and the orphans of
// the others. The files are in the order of the packages, code before lock.
func render(roots []*load.Package, models map[*load.Package]*model.Package) (*Result, error) {
	var result Result
	for _, root := range roots {
		pkg, ok := models[root]
		if !ok {
			files, err := orphans(root)
			if err != nil {
				return nil, err
			}
			result.files = append(result.files, files...)
			continue
		}
		src, err := emit.Package(pkg)
		if err != nil {
			return nil, err
		}
		result.packages = append(result.packages, pkg)
		result.files = append(result.files,
			output.File{Path: root.OutputPath(), Content: append([]byte(load.Header), src...)},
			output.File{Path: filepath.Join(root.Dir, lock.FileName), Content: lock.Format(pkg)},
		)
	}
	return &result, nil
}

// orphans returns the output that a package without directives still has. A
// file that matsgen did not write is not output, and a package whose directives
// need other build tags has not lost them.
func orphans(pkg *load.Package) ([]output.File, error) {
	var files []output.File
	for _, generated := range []struct{ path, signature string }{
		{pkg.OutputPath(), load.Signature},
		{filepath.Join(pkg.Dir, lock.FileName), lock.Signature},
	} {
		old, err := os.ReadFile(generated.path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if bytes.Contains(old, []byte(generated.signature)) {
			files = append(files, output.File{Path: generated.path})
		}
	}
	if len(files) == 0 {
		return nil, nil
	}
	if hidden, err := pkg.HidesDirectives(); hidden || err != nil {
		return nil, err
	}
	return files, nil
}
