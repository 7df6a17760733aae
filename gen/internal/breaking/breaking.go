// Package breaking finds the changes to contracts that would harm messages in
// flight, or replicas not yet upgraded. It compares today's source with the lock
// files of a git commit and, for subscriptions and schedules, with its source.
package breaking

import (
	"cmp"
	"context"
	"fmt"
	"go/token"
	"path/filepath"
	"slices"

	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/internal/model"
	"github.com/matsgen/matsgen/gen/internal/output"
)

// A Finding is one break of a contract.
type Finding struct {
	// Pos is in today's source or, for what is gone altogether, in the old lock or source.
	Pos  token.Position
	Rule string // such as "field-removed"
	// Key names the break in a //mats:breaks directive.
	Key string
	// Also has the keys by which the package's other messages reach the same
	// field. Acknowledging any of them acknowledges the finding.
	Also []string

	Change      string
	Consequence string
	SafeWay     string
}

// A Report is the result of a comparison.
type Report struct {
	// Findings are those that are not acknowledged, sorted by position.
	Findings []Finding
	// Notes are remarks on the comparison itself.
	Notes []string

	// Dir is the working directory, and Top the root of its repository.
	Dir, Top string
}

// Current is what the generator has made of today's source.
type Current struct {
	Patterns []string
	Packages []*model.Package
	Files    []output.File // in the order of the packages
	// ShapeForeign sets the shapes of the endpoints that other packages declare.
	ShapeForeign func(context.Context) error
	// Generate runs the generator, with the same build tags, on a copy of older source.
	Generate Generator
}

// A Generator returns the generated files of the packages that patterns match in dir.
type Generator func(ctx context.Context, dir string, patterns []string) ([]output.File, error)

// A Baseline is the lock files of one commit.
type Baseline struct {
	repo        *repository
	ref, commit string
	locks       map[string][]byte   // by absolute directory
	modules     map[string]module   // likewise
	sources     map[string][]string // the names of hand-written Go files, likewise
	hostedDirs  []string
}

// Open reads the locks at ref, in the git repository that holds dir.
func Open(ctx context.Context, dir, ref string) (*Baseline, error) {
	repo, err := openRepository(ctx, dir)
	if err != nil {
		return nil, err
	}
	b := &Baseline{repo: repo, ref: ref, modules: make(map[string]module), sources: make(map[string][]string)}
	if b.commit, err = repo.resolve(ctx, ref); err != nil {
		return nil, err
	}
	names, err := repo.namesAt(ctx, b.commit)
	if err != nil {
		return nil, err
	}
	var goMods map[string][]byte
	if b.locks, goMods, err = repo.locksAt(ctx, b.commit, names); err != nil {
		return nil, err
	}
	if b.hostedDirs, err = repo.hostedDirs(ctx, b.commit); err != nil {
		return nil, err
	}
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !load.IsHandWritten(name) }) {
		dir := repo.dirOf(name)
		b.sources[dir] = append(b.sources[dir], name)
	}
	for dir, goMod := range goMods {
		b.modules[dir] = parseModule(dir, goMod)
	}
	return b, nil
}

// Compare reports how today's source breaks the baseline. It compares only what
// the patterns match, today or in the baseline.
func (b *Baseline) Compare(ctx context.Context, current Current) (*Report, error) {
	m, err := newMatcher(ctx, b, current)
	if err != nil {
		return nil, err
	}
	findings, err := m.findings(ctx)
	if err != nil {
		return nil, err
	}
	report := &Report{Notes: m.notes, Dir: b.repo.dir, Top: b.repo.top}
	if len(b.locks) == 0 {
		report.Notes = append(report.Notes, fmt.Sprintf("%s has no lock files, so there is nothing to compare with", b.ref))
	}
	if err := b.addUnacknowledged(ctx, report, findings); err != nil {
		return nil, err
	}
	if len(report.Findings) > 0 && b.repo.hasDivergedFrom(ctx, b.commit) {
		report.Notes = append(report.Notes, fmt.Sprintf("%s has commits that HEAD lacks, so what they add looks removed; merge it, or compare with the merge base", b.ref))
	}

	for i, f := range report.Findings {
		report.Findings[i].Pos.Filename = filepath.Join(realPath(filepath.Dir(f.Pos.Filename)), filepath.Base(f.Pos.Filename))
	}
	slices.SortStableFunc(report.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Pos.Filename, b.Pos.Filename), cmp.Compare(a.Pos.Line, b.Pos.Line), cmp.Compare(a.Key, b.Key))
	})
	return report, nil
}

// realPath follows symbolic links as git does, if the path still exists.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
