// Package gen turns //mats: directives into typed hosts, flows and clients.
//
// [Generate] loads packages, builds their [model], checks it and emits code.
// It writes nothing: package [github.com/matsgen/matsgen/gen/output] does that.
package gen

import (
	"context"

	"github.com/matsgen/matsgen/gen/internal/diag"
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

// A Result holds either diagnostics, or all the rest.
type Result struct {
	Diagnostics []Diagnostic     // sorted by position
	Packages    []*model.Package // those with directives, sorted by path
	Files       []File
	Tags        []string // those of the [Config]

	analysis *analysis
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
	result.analysis, result.Tags = a, config.Tags
	return result, nil
}
