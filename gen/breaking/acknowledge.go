package breaking

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/gen"
)

const directive = "//mats:breaks"

// directiveLine is for files that have not been parsed. It passes over mentions
// in strings and in other comments.
var directiveLine = regexp.MustCompile("(?m)^(?:[^/\"`\n]|\"[^\"\n]*\"|`[^`\n]*`)*" + directive + `[ \t]+(\S+)[ \t]+(\S.*)$`)

// reasons maps the keys of acknowledgements to their reasons.
type reasons map[string][]string

func (r *repository) reasons(ctx context.Context, source string) (reasons, error) {
	lines, err := r.grep(ctx, directive, source)
	found := make(reasons)
	for _, match := range directiveLine.FindAllStringSubmatch(lines, -1) {
		found[match[1]] = append(found[match[1]], strings.Join(strings.Fields(match[2]), " "))
	}
	return found, err
}

// addUnacknowledged adds the findings that no directive accepts.
//
// A directive counts wherever in the repository it is, so that the patterns of a
// run do not matter. One that the baseline already has was for an earlier break,
// and does not excuse the next one with its key.
func (b *Baseline) addUnacknowledged(ctx context.Context, report *Report, findings []Finding, parsed []gen.Acknowledgement) error {
	if len(findings) == 0 {
		return nil
	}
	spent, err := b.repo.reasons(ctx, b.commit)
	if err != nil {
		return err
	}
	given, err := b.repo.reasons(ctx, "--untracked")
	if err != nil {
		return err
	}
	for _, a := range parsed {
		given[a.Key] = append(given[a.Key], a.Reason)
	}
	acknowledged := func(key string) bool {
		return slices.ContainsFunc(given[key], func(reason string) bool { return !slices.Contains(spent[key], reason) })
	}
	for _, f := range findings {
		if acknowledged(f.Key) || slices.ContainsFunc(f.Also, acknowledged) {
			continue
		}
		report.Findings = append(report.Findings, f)
		if len(given[f.Key]) > 0 {
			report.Notes = append(report.Notes, fmt.Sprintf("%s %s was already in %s, so it is taken to be for an earlier break; give it a new reason", directive, f.Key, b.ref))
		}
	}
	return nil
}
