package gen

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/emit"
	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/model"
)

// render returns the packages that have a model, their files, and the orphans of the others.
func render(roots []*load.Package, models map[*load.Package]*model.Package) (*Result, error) {
	var result Result
	for _, root := range roots {
		if pkg, ok := models[root]; ok {
			src, err := emit.Package(pkg)
			if err != nil {
				return nil, err
			}
			result.Packages = append(result.Packages, pkg)
			result.Files = append(result.Files, File{Path: root.OutputPath(), Content: append([]byte(load.Header), src...)})
		} else if orphan, err := hasOrphan(root); err != nil {
			return nil, err
		} else if orphan {
			result.Files = append(result.Files, File{Path: root.OutputPath()})
		}
	}
	return &result, nil
}

// hasOrphan reports whether a package without directives still has output.
// A file that matsgen did not write is not output, and a package whose
// directives need other build tags has not lost them.
func hasOrphan(pkg *load.Package) (bool, error) {
	old, err := os.ReadFile(pkg.OutputPath())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	signature, _, _ := strings.Cut(load.Header, "\n")
	if err != nil || !bytes.Contains(old, []byte(signature)) {
		return false, err
	}
	hidden, err := pkg.HidesDirectives()
	return !hidden, err
}
