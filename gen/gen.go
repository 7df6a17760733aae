// Package gen turns //mats: directives into typed hosts, flows and clients.
//
// [Generate] loads packages, builds their [model], checks it and emits code.
// It writes nothing: package [github.com/matsgen/matsgen/gen/output] does that.
package gen

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/check"
	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/emit"
	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/internal/resolve"
	"github.com/matsgen/matsgen/gen/model"
)

// Config says which packages to generate for.
type Config struct {
	// Dir is where the go command runs. The default is the current directory.
	Dir string
	// Patterns are package patterns, as for go build. The default is ".".
	Patterns []string
	// Tags are build tags, added to those in GOFLAGS.
	Tags []string
}

// A Diagnostic is a mistake in the source. Its file name is relative to [Config.Dir].
type Diagnostic = diag.Diagnostic

// A File is the content that a generated file should have.
type File struct {
	Path    string // absolute
	Content []byte // nil if the file is an orphan, and should be removed
}

// A Result holds either diagnostics, or packages and files.
type Result struct {
	Diagnostics []Diagnostic     // sorted by position
	Packages    []*model.Package // those with directives, sorted by path
	Files       []File
}

// Generate returns the generated files of the configured packages, whatever
// state their old output is in. Mistakes in the source are diagnostics; an
// error means that the packages could not be examined.
func Generate(ctx context.Context, config Config) (*Result, error) {
	dir, err := filepath.Abs(config.Dir)
	if err != nil {
		return nil, err
	}
	if len(config.Patterns) == 0 {
		config.Patterns = []string{"."}
	}
	loader, err := load.New(ctx, dir, config.Tags)
	if err != nil {
		return nil, err
	}
	roots, err := loader.Roots(ctx, config.Patterns)
	if err != nil {
		return nil, err
	}
	models, problems, err := analyze(ctx, loader, roots)
	if err != nil {
		return nil, err
	}
	if len(problems) > 0 {
		return &Result{Diagnostics: problems.Sorted(dir)}, nil
	}
	return render(roots, models)
}

// analyze builds and checks the model of each root that has directives.
func analyze(ctx context.Context, loader *load.Loader, roots []*load.Package) (map[*load.Package]*model.Package, diag.List, error) {
	resolver := resolve.New(loader, roots)
	models := make(map[*load.Package]*model.Package)
	var problems diag.List
	for _, root := range roots {
		problems = append(problems, root.Problems...)
		if root.Checked == nil {
			continue
		}
		pkg, unresolved, err := resolver.Package(ctx, root)
		if err != nil {
			return nil, nil, err
		}
		mismatches, err := check.Agreement(ctx, pkg, loader)
		if err != nil {
			return nil, nil, err
		}
		models[root] = pkg
		problems = append(problems, mismatches...)
		problems = append(problems, unresolved...)
		problems = append(problems, check.Names(pkg)...)
		problems = append(problems, check.Types(pkg, root.Checked)...)
	}
	return models, problems, nil
}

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
