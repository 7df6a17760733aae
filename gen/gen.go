// Package gen turns //mats: directives into typed hosts, flows and clients.
//
// [Generate] loads packages, builds their [model], checks it and emits code.
// It writes nothing: package [github.com/matsgen/matsgen/gen/output] does that.
package gen

import (
	"context"
	"go/token"
	"path/filepath"

	"github.com/matsgen/matsgen/gen/internal/check"
	"github.com/matsgen/matsgen/gen/internal/diag"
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

// An Acknowledgement is a //mats:breaks directive: it says that one break of a
// contract is intended.
type Acknowledgement struct {
	Key    string
	Reason string
	Pos    token.Position // of the key; its file name is absolute, as in the model
}

// A Result holds either diagnostics, or packages and files.
type Result struct {
	Diagnostics []Diagnostic     // sorted by position
	Packages    []*model.Package // those with directives, sorted by path
	Files       []File

	// Acknowledgements are those of all the packages, by package path and position.
	Acknowledgements []Acknowledgement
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
	result, err := render(roots, models)
	if err != nil {
		return nil, err
	}
	for _, root := range roots {
		for _, d := range root.Breaks {
			result.Acknowledgements = append(result.Acknowledgements, Acknowledgement{Key: d.Subject.Text, Reason: d.Reason, Pos: d.Subject.Pos})
		}
	}
	return result, nil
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
		unsafe, err := checkContracts(ctx, loader, root, pkg)
		if err != nil {
			return nil, nil, err
		}
		models[root] = pkg
		problems = append(problems, mismatches...)
		problems = append(problems, unresolved...)
		problems = append(problems, check.Names(pkg)...)
		problems = append(problems, unsafe...)
	}
	return models, problems, nil
}
