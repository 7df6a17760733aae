package breaking

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/hosted"
	"github.com/matsgen/matsgen/gen/internal/load"
)

// hostedDirs returns the directories of a commit that may host subscriptions or schedules.
func (r *repository) hostedDirs(ctx context.Context, commit string) ([]string, error) {
	names, err := r.grep(ctx, commit, hosted.Marks...)
	var dirs []string
	for _, name := range names {
		if load.IsHandWritten(name) {
			dirs = append(dirs, r.dirOf(name))
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs), err
}

// hosted compares the subscriptions and schedules of the packages that the patterns match.
func (m *matcher) hosted(ctx context.Context, c *comparison) error {
	before, after := m.base.snapshot(ctx, true), m.base.snapshot(ctx, false)
	oldTree, nowTree := hosted.NewTree(before), hosted.NewTree(after)
	var old, gone []hosted.Stage
	for _, dir := range m.base.hostedDirs {
		if !m.scope.matches(dir, m.base.moduleOf) && !m.scope.matches(dir, moduleOf) {
			continue
		}
		was, is := oldTree.Stages(dir), nowTree.Stages(dir)
		old = append(old, was...)
		missing := slices.DeleteFunc(was, func(s hosted.Stage) bool { return slices.ContainsFunc(is, continues(s)) })
		if len(missing) == 0 {
			continue
		}
		if covered, err := m.scope.covers(ctx, dir, m.base.moduleOf(dir)); err != nil {
			return err
		} else if covered {
			gone = append(gone, missing...)
		}
	}
	if len(gone) == 0 {
		return before.err
	}

	// They may have moved anywhere in the repository.
	dirs, err := m.base.repo.hostedDirs(ctx, workingTree)
	var now []hosted.Stage
	for _, dir := range dirs {
		if !skipped(filepath.ToSlash(strings.TrimPrefix(dir, m.base.repo.top))) || m.scope.matches(dir, moduleOf) {
			now = append(now, nowTree.Stages(dir)...)
		}
	}
	added := slices.DeleteFunc(slices.Clone(now), func(s hosted.Stage) bool { return slices.ContainsFunc(old, continues(s)) })
	for i, s := range gone {
		if !slices.ContainsFunc(now, continues(s)) && !slices.ContainsFunc(gone[:i], continues(s)) {
			m.hostedGone(c, s, added)
		}
	}
	return cmp.Or(err, before.err)
}

// continues returns a test for the stages that are known to take over the queue of old.
func continues(old hosted.Stage) func(hosted.Stage) bool {
	return func(now hosted.Stage) bool { return now.ID == old.ID && hostedAlike(old, now) }
}

func hostedAlike(old, now hosted.Stage) bool {
	return old.Kind == now.Kind && (old.Topic == now.Topic || old.Topic == "" || now.Topic == "")
}

// hostedGone reports a stage that none continues. added are those that are new.
func (m *matcher) hostedGone(c *comparison, old hosted.Stage, added []hosted.Stage) {
	if i := slices.IndexFunc(added, func(now hosted.Stage) bool { return hostedAlike(old, now) && mayEqual(old.ID, now.ID) }); i >= 0 {
		m.notes = append(m.notes, fmt.Sprintf("the %s %s may now be %s, where %s is known only at run time; make sure that its id is the same", old.Kind, old.ID, added[i].ID, hosted.Unknown))
		return
	}
	r, pos, what := subscriptionRemoved, old.Pos, fmt.Sprintf("the %s %s", old.Kind, old.ID)
	if old.Topic != "" {
		what += " to " + old.Topic
	}
	change := what + " was removed"
	if old.Kind == hosted.Schedule {
		r = scheduleRemoved
	}
	if i := slices.IndexFunc(added, func(now hosted.Stage) bool { return now.Kind == old.Kind && now.ID == old.ID }); i >= 0 {
		moved := added[i]
		was, is := name{"topic", old.Topic}, name{"topic", moved.Topic}
		if m.old.byName[was] != nil && m.now.byName[was] == nil && m.old.byName[is] == nil {
			return // the topic has a new id, and that is the one break
		}
		r, pos, change = subscriptionMoved, moved.Pos, what+" now subscribes to "+moved.Topic
	} else if renamed := only(added, func(now hosted.Stage) bool {
		return hostedAlike(old, now) && filepath.Dir(now.Pos.Filename) == filepath.Dir(old.Pos.Filename)
	}); renamed.ID != "" {
		pos, change = renamed.Pos, change+", or renamed to "+renamed.ID
	}
	if !strings.Contains(old.ID, hosted.Unknown) {
		r.safeWay = strings.Replace(r.safeWay, "retire ID", "retire "+old.ID, 1)
	}
	c.add(r, pos, old.ID, "%s", change)
}

// mayEqual reports whether one id could be the other, once its unknown parts are filled in.
func mayEqual(a, b string) bool {
	aCovers, _ := path.Match(a, b) // a valid id has no other special character
	bCovers, _ := path.Match(b, a)
	return aCovers || bCovers
}
