package gen

import (
	"cmp"
	"context"
	"errors"
	"go/token"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/gen/internal/breaking"
	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/output"
)

// A Break is a change to a contract that would harm messages in flight.
type Break struct {
	// Pos is in today's source or, for what is gone altogether, in the old lock
	// or source. Its file name is relative to [Config.Dir].
	Pos      token.Position
	RepoPath string   // the same file, relative to the root of the repository
	Rule     string   // such as "field-removed"
	Key      string   // names the break in a //mats:breaks directive
	Also     []string // the keys by which other messages reach the same field

	Change          string
	Consequence     string
	SafeWay         string
	Acknowledgement string // the directive that accepts the break
}

// A Comparison holds either diagnostics, or all the rest.
type Comparison struct {
	Diagnostics []Diagnostic
	Breaks      []Break  // those that are not acknowledged, sorted by position
	Notes       []string // remarks on the comparison itself
}

// Compare finds how the configured packages break the contracts that they had at
// a git ref. If the ref cannot be read, it returns any diagnostics beside the error.
func Compare(ctx context.Context, config Config, ref string) (Comparison, error) {
	var baseline *breaking.Baseline
	var opening errgroup.Group
	opening.Go(func() (err error) {
		baseline, err = breaking.Open(ctx, config.Dir, ref)
		return err
	})
	result, err := Generate(ctx, config)
	openErr := opening.Wait()
	if err != nil {
		return Comparison{}, cmp.Or(openErr, err)
	}
	if openErr != nil || len(result.Diagnostics) > 0 {
		return Comparison{Diagnostics: result.Diagnostics}, openErr
	}
	report, err := baseline.Compare(ctx, breaking.Current{
		Patterns:     config.Patterns,
		Packages:     result.packages,
		Files:        result.files,
		ShapeForeign: result.shapeForeign,
		Generate:     generatorWith(config.Tags),
	})
	if err != nil {
		return Comparison{}, err
	}
	return Comparison{Breaks: breaksOf(report), Notes: report.Notes}, nil
}

// generatorWith returns a generator whose error is the first diagnostic, if there is one.
func generatorWith(tags []string) breaking.Generator {
	return func(ctx context.Context, dir string, patterns []string) ([]output.File, error) {
		result, err := Generate(ctx, Config{Dir: dir, Patterns: patterns, Tags: tags})
		if err != nil {
			return nil, err
		}
		if len(result.Diagnostics) > 0 {
			return nil, errors.New(result.Diagnostics[0].String())
		}
		return result.files, nil
	}
}

func breaksOf(report *breaking.Report) []Break {
	var breaks []Break
	for _, f := range report.Findings {
		pos := f.Pos
		pos.Filename = diag.Relative(report.Dir, f.Pos.Filename)
		breaks = append(breaks, Break{
			Pos: pos, RepoPath: diag.Relative(report.Top, f.Pos.Filename),
			Rule: f.Rule, Key: f.Key, Also: f.Also,
			Change: f.Change, Consequence: f.Consequence, SafeWay: f.SafeWay, Acknowledgement: f.Acknowledgement(),
		})
	}
	return breaks
}
