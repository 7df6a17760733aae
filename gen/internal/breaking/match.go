package breaking

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/lock"
	"github.com/matsgen/matsgen/gen/internal/model"
	"github.com/matsgen/matsgen/gen/internal/output"
)

// A matcher finds what has become of each old contract.
type matcher struct {
	base    *Baseline
	current Current
	scope   *scope
	old     catalog
	unread  []string // the directories whose locks old lacks yet
	// covered has the directories whose old contracts this run answers for.
	covered map[string]bool
	// now comes from source in the examined directories, and from locks elsewhere.
	now      catalog
	examined map[string]bool
	complete bool // whether now has those locks yet

	added map[group][]*contract // the contracts with new names, once needed
	notes []string
	// unregenerated says why some locks of format 1 could not be made anew, if that is so.
	unregenerated error
}

func newMatcher(ctx context.Context, b *Baseline, current Current) (*matcher, error) {
	m := &matcher{base: b, current: current, scope: newScope(b.repo.dir, current.Patterns), covered: make(map[string]bool), examined: make(map[string]bool)}
	packages, detailed := current.Packages, false
	for _, file := range current.Files {
		if filepath.Base(file.Path) != lock.FileName {
			continue
		}
		dir := realPath(filepath.Dir(file.Path))
		if !b.repo.holds(dir) {
			return nil, fmt.Errorf("%s is not part of the git repository in %s; compare each repository's packages from within it", dir, b.repo.top)
		}
		if m.examined[dir] = true; file.Content != nil {
			m.now.add(dir, packages[0])
			packages, detailed = packages[1:], detailed || !isFormat1(file.Content)
		}
	}
	err := m.findCovered(ctx)
	if err == nil && detailed {
		m.regenerateOld(ctx)
	}
	return m, cmp.Or(err, m.readOld(b))
}

func isFormat1(content []byte) bool {
	pkg, err := lock.Parse(content)
	return err == nil && pkg.LockFormat == 1
}

// findCovered finds the old locks that this run answers for.
func (m *matcher) findCovered(ctx context.Context) (err error) {
	for dir := range m.base.locks {
		if m.covered[dir] = m.examined[dir]; !m.covered[dir] {
			if m.covered[dir], err = m.scope.covers(ctx, dir, m.base.moduleOf(dir)); err != nil {
				return err
			}
		}
	}
	return nil
}

// regenerateOld completes the covered locks that may be of the first release, unless
// today's generator writes the very same.
func (m *matcher) regenerateOld(ctx context.Context) {
	dirs := slices.DeleteFunc(slices.Sorted(maps.Keys(m.covered)), func(dir string) bool {
		return !m.covered[dir] || !isFormat1(m.base.locks[dir]) || slices.ContainsFunc(m.current.Files, func(today output.File) bool {
			return bytes.Equal(today.Content, m.base.locks[dir])
		})
	})
	if len(dirs) > 0 {
		m.unregenerated = m.base.regenerateLocks(ctx, dirs, m.current.Generate)
	}
}

// readOld reads the locks that this run answers for, and the others only if a
// contract may have moved.
func (m *matcher) readOld(b *Baseline) error {
	for _, dir := range slices.Sorted(maps.Keys(b.locks)) {
		if !m.covered[dir] {
			m.unread = append(m.unread, dir)
		} else if pkg, err := lock.Parse(b.locks[dir]); err == nil {
			m.old.add(dir, pkg)
		} else if m.examined[dir] || bytes.Contains(b.locks[dir], []byte(lock.Signature)) {
			name := diag.Relative(b.repo.dir, filepath.Join(dir, lock.FileName))
			return fmt.Errorf("cannot read %s at %s: %w; or else compare with another commit", name, b.ref, err)
		}
	}
	if !m.old.isWithin(&m.now) || !m.now.isWithin(&m.old) {
		m.readOtherOld()
	}
	return nil
}

func (m *matcher) readOtherOld() {
	for _, dir := range m.unread {
		if pkg, err := lock.Parse(m.base.locks[dir]); err == nil {
			m.old.add(dir, pkg)
		}
	}
	m.unread = nil
}

func (m *matcher) findings(ctx context.Context) ([]Finding, error) {
	if err := m.addModifiers(ctx); err != nil {
		return nil, err
	}
	c := newComparison()
	partial := false
	var switched [][2]*model.Endpoint
	for _, old := range m.old.all {
		now := m.now.in(old.dir, old.name)
		if now == nil && (m.covered[old.dir] || len(m.now.byName[old.name]) > 0) {
			if err := m.addOtherLocks(ctx); err != nil {
				return nil, err
			}
			now = m.successor(old)
		}
		switch {
		case now != nil && m.examined[now.dir]:
			c.undetailed = false
			c.contracts(old, now)
			partial = partial || c.undetailed && old.pkg.LockFormat == 1 && (m.unregenerated != nil || !m.covered[old.dir])
			switched = append(switched, m.switched(old, now)...)
		case now == nil && m.covered[old.dir] && !m.goesWithEndpoint(old):
			c.removed(old, m.renamed(old))
		}
	}
	if len(switched) > 0 {
		if err := m.current.ShapeForeign(ctx); err != nil {
			return nil, err
		}
	}
	for _, pair := range switched {
		c.endpoints(pair[0], pair[1])
	}
	if partial {
		why := cmp.Or(m.unregenerated, errors.New("the patterns do not match their packages"))
		m.notes = append(m.notes, fmt.Sprintf("constants, marshalers and omitted fields were not compared: %s has locks of format 1, which lack them, and they could not be generated from its source: %v", m.base.ref, why))
	}
	err := m.hosted(ctx, c)
	return c.findings, err
}

// switched returns the endpoints that a flow now takes from another package, as
// they were and as they are. The old package may remain, and show no change.
func (m *matcher) switched(old, now *contract) (pairs [][2]*model.Endpoint) {
	if now.flow == nil {
		return nil
	}
	for _, e := range now.flow.Names() {
		if old.pkg.Imported[e.ID] == now.pkg.Imported[e.ID] {
			continue
		}
		m.readOtherOld()
		from := cmp.Or(old.pkg.Imported[e.ID], m.oldImportPath(old))
		for _, was := range m.old.byName[name{"endpoint", e.ID}] {
			if m.oldImportPath(was) == from {
				pairs = append(pairs, [2]*model.Endpoint{was.endpoint, e})
			}
		}
	}
	return pairs
}

func (m *matcher) oldImportPath(old *contract) string {
	return m.base.moduleOf(old.dir).importPath(old.dir)
}

// addOtherLocks makes it possible to tell a move from a removal.
func (m *matcher) addOtherLocks(ctx context.Context) error {
	if m.complete {
		return nil
	}
	m.complete = true
	dirs, err := m.base.repo.lockDirs(ctx)
	for _, dir := range dirs {
		if !m.examined[dir] {
			m.now.addLockIn(dir)
		}
	}
	return err
}
