package breaking

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/matsgen/matsgen/gen"
	"github.com/matsgen/matsgen/gen/display"
	"github.com/matsgen/matsgen/gen/lock"
)

// A matcher finds what has become of each old contract.
type matcher struct {
	repo  *repository
	scope *scope
	old   catalog
	// judged has the directories whose old contracts this run answers for.
	judged map[string]bool
	// now comes from source in the examined directories, and from locks elsewhere.
	now      catalog
	examined map[string]bool
	complete bool // whether now has those locks yet
}

func newMatcher(ctx context.Context, b *Baseline, patterns []string, result *gen.Result) (*matcher, error) {
	m := &matcher{repo: b.repo, scope: newScope(b.repo.dir, patterns), judged: make(map[string]bool), examined: make(map[string]bool)}
	packages := result.Packages
	for _, file := range result.Files {
		if filepath.Base(file.Path) != lock.FileName {
			continue
		}
		dir := realPath(filepath.Dir(file.Path))
		if !b.repo.holds(dir) {
			return nil, fmt.Errorf("%s is not part of the git repository in %s; compare each repository's packages from within it", dir, b.repo.top)
		}
		if m.examined[dir] = true; file.Content != nil {
			m.now.add(dir, packages[0])
			packages = packages[1:]
		}
	}
	return m, m.readOld(ctx, b)
}

// readOld reads the locks that this run judges, and the others only if a
// contract may have moved.
func (m *matcher) readOld(ctx context.Context, b *Baseline) (err error) {
	var others []string
	for _, dir := range slices.Sorted(maps.Keys(b.locks)) {
		if m.judged[dir] = m.examined[dir]; !m.judged[dir] {
			if m.judged[dir], err = m.scope.covers(ctx, dir); err != nil {
				return err
			}
		}
		if !m.judged[dir] {
			others = append(others, dir)
		} else if pkg, err := lock.Parse(b.locks[dir]); err == nil {
			m.old.add(dir, pkg)
		} else if m.examined[dir] || bytes.Contains(b.locks[dir], []byte(lock.Signature)) {
			name := display.Relative(b.repo.dir, filepath.Join(dir, lock.FileName))
			return fmt.Errorf("cannot read %s at %s: %w; or else compare with another commit", name, b.ref, err)
		}
	}
	if m.old.isWithin(&m.now) && m.now.isWithin(&m.old) {
		return nil
	}
	for _, dir := range others {
		if pkg, err := lock.Parse(b.locks[dir]); err == nil {
			m.old.add(dir, pkg)
		}
	}
	return nil
}

func (m *matcher) findings(ctx context.Context) ([]Finding, error) {
	c := newComparison()
	for _, old := range m.old.all {
		if now := m.now.in(old.dir, old.name); now != nil {
			if m.examined[now.dir] {
				c.contracts(old, now)
			}
			continue
		}
		if !m.judged[old.dir] && len(m.now.byName[old.name]) == 0 {
			continue
		}
		if err := m.addOtherLocks(ctx); err != nil {
			return nil, err
		}
		switch now := m.successor(old); {
		case now != nil && m.examined[now.dir]:
			c.contracts(old, now)
		case now == nil && m.judged[old.dir] && !m.goesWithEndpoint(old):
			c.removed(old, m.renamed(old))
		}
	}
	return c.findings, nil
}

// addOtherLocks makes it possible to tell a move from a removal.
func (m *matcher) addOtherLocks(ctx context.Context) error {
	if m.complete {
		return nil
	}
	m.complete = true
	dirs, err := m.repo.lockDirs(ctx)
	for _, dir := range dirs {
		if !m.examined[dir] {
			m.now.addLockIn(dir)
		}
	}
	return err
}

// successor returns what old has become, or nil. If it has left its directory,
// that is the most similar of the contracts that have newly taken its name. One
// that had the name before is another program's.
func (m *matcher) successor(old *contract) *contract {
	best := m.now.in(old.dir, old.name)
	if best != nil {
		return best
	}
	fewest := 0
	for _, now := range m.now.byName[old.name] {
		if m.old.in(now.dir, now.name) != nil {
			continue
		}
		if breaks := countBreaks(old, now); best == nil || breaks < fewest {
			best, fewest = now, breaks
		}
	}
	return best
}

// goesWithEndpoint reports whether old is a flow whose endpoint is gone too.
// That is one break, not one for each stage.
func (m *matcher) goesWithEndpoint(old *contract) bool {
	endpoints := m.old.byName[name{"endpoint", old.id}]
	return old.flow != nil && old.flow.Receives == nil &&
		slices.ContainsFunc(endpoints, func(e *contract) bool { return m.successor(e) == nil })
}

// renamed returns the one new contract of old's package that differs only in its id, or nil.
func (m *matcher) renamed(old *contract) *contract {
	return only(m.now.all, func(now *contract) bool {
		return now.dir == old.dir && now.kind == old.kind && m.old.byName[now.name] == nil && countBreaks(old, now) == 0
	})
}

// only returns the element that satisfies match, or the zero value unless there is just one.
func only[T any](all []T, match func(T) bool) (found T) {
	if i := slices.IndexFunc(all, match); i >= 0 && !slices.ContainsFunc(all[i+1:], match) {
		return all[i]
	}
	return found
}
