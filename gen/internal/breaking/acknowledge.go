package breaking

import (
	"context"
	"fmt"
	"go/scanner"
	"go/token"
	"maps"
	"slices"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/directive"
)

const breaks = "//mats:breaks"

// Acknowledgement returns the directive that accepts the break, once REASON is filled in.
func (f Finding) Acknowledgement() string { return breaks + " " + f.Key + " REASON" }

// reasons maps the keys of acknowledgements to their reasons.
type reasons map[string][]string

func (r *repository) reasons(ctx context.Context, commit string) (reasons, error) {
	sources, err := r.sourcesWith(ctx, commit, breaks)
	found := make(reasons)
	for _, src := range sources {
		found.addFrom(src)
	}
	return found, err
}

// addFrom needs only tokens, so it also reads a file that does not parse.
func (r reasons) addFrom(src []byte) {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(src)), src, nil, scanner.ScanComments)
	for _, tok, text := s.Scan(); tok != token.EOF; _, tok, text = s.Scan() {
		if tok != token.COMMENT {
			continue
		}
		var problems diag.List // generating reports them
		if d, ok := directive.Parse(token.Position{}, text, &problems); ok && d.Verb == directive.Breaks && d.Reason != "" {
			r[d.Subject.Text] = append(r[d.Subject.Text], d.Reason)
		}
	}
}

// maxNearMisses keeps the search, which is quadratic, to reports that a person would read.
const maxNearMisses = 100

// noteNearMisses tells of new directives that accept nothing, but nearly do.
func (r *Report) noteNearMisses(given reasons, all []Finding, isNew func(key string) bool) {
	used := make(map[string]bool)
	for _, f := range all {
		for _, key := range append([]string{f.Key}, f.Also...) {
			used[key] = true
		}
	}
	var open []string
	for _, f := range r.Findings[:min(len(r.Findings), maxNearMisses)] {
		open = append(open, f.Key)
	}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if hint := diag.DidYouMean(key, open); hint != "" && !used[key] && isNew(key) {
			r.Notes = append(r.Notes, fmt.Sprintf("%s %s matches no finding%s", breaks, key, hint))
		}
	}
}

// addUnacknowledged adds the findings that no directive accepts.
//
// A directive counts wherever in the repository it is, so that the patterns of a
// run do not matter. One that the baseline already has was for an earlier break,
// and does not excuse the next one with its key.
func (b *Baseline) addUnacknowledged(ctx context.Context, report *Report, findings []Finding) error {
	if len(findings) == 0 {
		return nil
	}
	earlier, err := b.repo.reasons(ctx, b.commit)
	if err != nil {
		return err
	}
	given, err := b.repo.reasons(ctx, workingTree)
	if err != nil {
		return err
	}
	acknowledged := func(key string) bool {
		return slices.ContainsFunc(given[key], func(reason string) bool { return !slices.Contains(earlier[key], reason) })
	}
	for _, f := range findings {
		if acknowledged(f.Key) || slices.ContainsFunc(f.Also, acknowledged) {
			continue
		}
		report.Findings = append(report.Findings, f)
		if len(given[f.Key]) > 0 {
			report.Notes = append(report.Notes, fmt.Sprintf("%s %s was already in %s, so it is taken to be for an earlier break; give it a new reason", breaks, f.Key, b.ref))
		}
	}
	report.noteNearMisses(given, findings, acknowledged)
	return nil
}
