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
	"strings"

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
	// judged has the directories whose old contracts this run answers for.
	judged map[string]bool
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
	m := &matcher{base: b, current: current, scope: newScope(b.repo.dir, current.Patterns), judged: make(map[string]bool), examined: make(map[string]bool)}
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
	err := m.judge(ctx)
	if err == nil && detailed {
		m.regenerateOld(ctx)
	}
	return m, cmp.Or(err, m.readOld(b))
}

func isFormat1(content []byte) bool {
	pkg, err := lock.Parse(content)
	return err == nil && pkg.LockFormat == 1
}

// judge finds the old locks that this run answers for.
func (m *matcher) judge(ctx context.Context) (err error) {
	for dir := range m.base.locks {
		if m.judged[dir] = m.examined[dir]; !m.judged[dir] {
			if m.judged[dir], err = m.scope.covers(ctx, dir, m.base.moduleOf(dir)); err != nil {
				return err
			}
		}
	}
	return nil
}

// regenerateOld completes the judged locks that may be of the first release, unless
// today's generator writes the very same.
func (m *matcher) regenerateOld(ctx context.Context) {
	dirs := slices.DeleteFunc(slices.Sorted(maps.Keys(m.judged)), func(dir string) bool {
		return !m.judged[dir] || !isFormat1(m.base.locks[dir]) || slices.ContainsFunc(m.current.Files, func(today output.File) bool {
			return bytes.Equal(today.Content, m.base.locks[dir])
		})
	})
	if len(dirs) > 0 {
		m.unregenerated = m.base.regenerateLocks(ctx, dirs, m.current.Generate)
	}
}

// readOld reads the locks that this run judges, and the others only if a
// contract may have moved.
func (m *matcher) readOld(b *Baseline) error {
	for _, dir := range slices.Sorted(maps.Keys(b.locks)) {
		if !m.judged[dir] {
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
		if now == nil && (m.judged[old.dir] || len(m.now.byName[old.name]) > 0) {
			if err := m.addOtherLocks(ctx); err != nil {
				return nil, err
			}
			now = m.successor(old)
		}
		switch {
		case now != nil && m.examined[now.dir]:
			c.undetailed = false
			c.contracts(old, now)
			partial = partial || c.undetailed && old.pkg.LockFormat == 1 && (m.unregenerated != nil || !m.judged[old.dir])
			switched = append(switched, m.switched(old, now)...)
		case now == nil && m.judged[old.dir] && !m.goesWithEndpoint(old):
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
		if n := countBreaks(old, now); best == nil || n < fewest {
			best, fewest = now, n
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

// A group is a package's contracts of one kind. If operation is set, it has only
// those whose ids end in that after the service.
type group struct{ dir, kind, operation string }

func groupsOf(k *contract) (all, sameOperation group) {
	_, operation, _ := strings.Cut(k.id, ".")
	return group{k.dir, k.kind, ""}, group{k.dir, k.kind, "." + operation}
}

// maxCandidates keeps the search for new ids linear. It only makes a finding more helpful.
const maxCandidates = 20

// renamed returns the one new contract of old's package that differs only in its id, or nil.
func (m *matcher) renamed(old *contract) *contract {
	if m.added == nil {
		m.added = make(map[group][]*contract)
		for _, now := range m.now.all {
			if all, same := groupsOf(now); m.old.byName[now.name] == nil {
				m.added[all], m.added[same] = append(m.added[all], now), append(m.added[same], now)
			}
		}
	}
	all, same := groupsOf(old)
	for _, candidates := range [][]*contract{m.added[all], m.added[same]} {
		if len(candidates) <= maxCandidates {
			return only(candidates, func(now *contract) bool { return countBreaks(old, now) == 0 })
		}
	}
	return nil
}

// only returns the element that satisfies match, or the zero value unless there is just one.
func only[T any](all []T, match func(T) bool) (found T) {
	if i := slices.IndexFunc(all, match); i >= 0 && !slices.ContainsFunc(all[i+1:], match) {
		return all[i]
	}
	return found
}
