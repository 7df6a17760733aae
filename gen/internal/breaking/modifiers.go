package breaking

import (
	"context"
	"go/parser"
	"go/token"
	"slices"

	"github.com/matsgen/matsgen/gen/internal/directive"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// A stagePair is a stage as it was and as it is.
type stagePair struct{ old, now model.Stage }

// modifiers compares the timeouts, catches and undos of a flow's stages.
//
// A flow in flight keeps the timer and the undos that it was given, but meets
// today's catches. Each change is therefore safe alone, except that of the catch
// for a timer.
func (c *comparison) modifiers(old, now *model.Flow) {
	var stages []stagePair
	for _, before := range old.Stages {
		if after := stageOf(now, before.Name); after != nil && enteredAlike(before, *after) {
			stages = append(stages, stagePair{before, *after})
		}
	}
	id := old.Endpoint.ID
	for _, s := range stages {
		name := s.old.Name
		key := id + ":" + name
		if s.old.Timeout != 0 && s.old.Catch && !s.now.Catch {
			c.add(catchRemoved, s.now.Pos, key+"/catch", "the stage %s of %s no longer catches its timeout of %v", name, id, s.old.Timeout)
		}
		if (s.old.Undo == nil) == (s.now.Undo == nil) {
			continue
		}
		// The job of reversing the call may have passed between an undo and a handler.
		// A call that has failed needs no reversing, but a gather may fail in part.
		added := s.now.Undo != nil
		switch i := slices.IndexFunc(stages, func(other stagePair) bool {
			return (other.old.Name != name || s.old.Kind == model.Gathers) && other.old.Catch == added && other.now.Catch != added
		}); {
		case i < 0:
		case added:
			c.add(undoAdded, s.now.Pos, key+"/undo", "the stage %s of %s gained undo=%s while %s lost its catch", name, id, s.now.Undo.ID, stages[i].old.Name)
		default:
			c.add(undoRemoved, s.now.Pos, key+"/undo", "the stage %s of %s lost undo=%s while %s gained a catch", name, id, s.old.Undo.ID, stages[i].old.Name)
		}
	}
}

// addModifiers completes the flows of locks of format 1, which record no modifiers,
// from the directives of the same commit.
func (m *matcher) addModifiers(ctx context.Context) error {
	if !slices.ContainsFunc(m.old.all, func(k *contract) bool { return k.pkg.LockFormat == 1 && k.flow != nil && len(k.flow.Stages) > 0 }) {
		return nil
	}
	sources, err := m.base.repo.sourcesWith(ctx, m.base.commit, "catch", "undo=")
	for file, src := range sources {
		if !directive.Mentioned(src) {
			continue
		}
		var set directive.Set
		fset := token.NewFileSet()
		syntax, _ := parser.ParseFile(fset, file, src, parser.ParseComments|parser.SkipObjectResolution) // generating has checked it
		set.Scan(fset, syntax)
		for _, t := range set.Types {
			var flow *contract
			for _, d := range t.Directives {
				if d.Verb == directive.State {
					flow = m.old.in(m.base.repo.dirOf(file), name{"flow", d.Subject.Text})
				} else if d.Verb == directive.Stage && flow != nil && flow.pkg.LockFormat == 1 {
					setModifiers(stageOf(flow.flow, d.Subject.Text), d.Modifiers)
				}
			}
		}
	}
	return err
}

func setModifiers(stage *model.Stage, modifiers directive.Modifiers) {
	if stage == nil { // the lock was stale
		return
	}
	stage.Timeout, stage.Catch = modifiers.Timeout, modifiers.Catch
	if modifiers.Undo.Text != "" {
		stage.Undo = &model.Endpoint{ID: modifiers.Undo.Text}
	}
}
