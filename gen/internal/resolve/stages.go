package resolve

import (
	"context"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/directive"
	"github.com/matsgen/matsgen/gen/internal/model"
)

func (s *scope) addStage(ctx context.Context, flow *model.Flow, d directive.Directive) {
	stage := model.Stage{
		Name:    d.Subject.Text,
		Kind:    model.StageKind(d.Relation),
		Pos:     d.Subject.Pos,
		Catch:   d.Catch,
		Timeout: d.Timeout,
		Undo:    s.undo(ctx, d.Undo), // generated code names only its id, so its types need not be visible
		UndoPos: d.Undo.Pos,
	}
	var ok bool
	switch stage.Kind {
	case model.Calls, model.Gathers:
		stage.Callee = s.replier(ctx, d.Object)
		ok = stage.Callee != nil && s.visible(d.Object, stage.Callee.Request) && s.visible(d.Object, *stage.Callee.Reply)
		if ok {
			stage.Input = *stage.Callee.Reply
		}
	case model.Takes, model.Awaits:
		stage.Input, ok = s.localType(d.Object)
	}
	if ok && stage.Name != "" {
		flow.Stages = append(flow.Stages, stage)
	}
}

func (s *scope) addGoto(ctx context.Context, flow *model.Flow, d directive.Directive) {
	target := s.target(ctx, d.Object)
	if target != nil && s.visible(d.Object, target.Request) && d.Subject.Text != "" {
		flow.Gotos = append(flow.Gotos, model.Goto{Name: d.Subject.Text, Target: target, Pos: d.Subject.Pos, TargetPos: d.Object.Pos})
	}
}

// target returns the endpoint that a goto or an undo sends a request to, or nil.
func (s *scope) target(ctx context.Context, id directive.Word) *model.Endpoint {
	e, declarer := s.lookup(ctx, id)
	if e != nil && declarer.receivers[e.ID] {
		s.problems.Addf(id.Pos, "%s only receives replies; name an endpoint that has a //mats:request", e.ID)
		return nil
	}
	return e
}

// undo returns the endpoint that reverses a call, or nil.
func (s *scope) undo(ctx context.Context, id directive.Word) *model.Endpoint {
	e := s.target(ctx, id)
	if e != nil && e.Key != nil && e.Key.Unique {
		s.problems.Addf(id.Pos, "%s is unique, so an undo that found its key live would be refused as busy, and lost; remove unique so that undos take turns, or name another endpoint", e.ID)
		return nil
	}
	return e
}

func (s *scope) localType(name directive.Word) (model.Type, bool) {
	var others []string
	for _, t := range s.own.pkg.Types {
		if t.Name == name.Text {
			return s.own.typeOf(t), true
		}
		others = append(others, t.Name)
	}
	if name.Text != "" {
		s.problems.Addf(name.Pos, "%s is not a type declared in this package%s; declare it, or an alias such as type Name = %[1]s", name.Text, diag.DidYouMean(name.Text, others))
	}
	return model.Type{}, false
}
