// Package gen turns //mats: directives into typed hosts, flows and clients.
//
// It is the matsgen command without its flags, output and exit codes, and its
// API may change in any release. [Generate] loads packages, builds their model,
// checks it and emits code, but writes nothing: [Result.Write] does that.
package gen

import (
	"context"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/model"
	"github.com/matsgen/matsgen/gen/internal/output"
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

// A Result is what [Generate] has made of the packages. Its methods are for a
// result without diagnostics.
type Result struct {
	Diagnostics []Diagnostic // sorted by position

	analysis *analysis
	packages []*model.Package // those with directives, sorted by path
	files    []output.File
}

// Generate returns the generated files of the configured packages, whatever
// state their old output is in. Mistakes in the source are diagnostics; an
// error means that the packages could not be examined.
func Generate(ctx context.Context, config Config) (*Result, error) {
	a, err := analyze(ctx, config)
	if err != nil {
		return nil, err
	}
	if len(a.problems) > 0 {
		return &Result{Diagnostics: a.problems.Sorted(a.dir)}, nil
	}
	result, err := render(a.roots, a.models)
	if err != nil {
		return nil, err
	}
	result.analysis = a
	return result, nil
}
