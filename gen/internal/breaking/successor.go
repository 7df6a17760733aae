package breaking

import (
	"slices"
	"strings"
)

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
