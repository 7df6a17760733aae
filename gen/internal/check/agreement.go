package check

import (
	"context"
	"fmt"
	"go/token"
	"go/types"
	"slices"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// A pair is two types that must be identical, and what to say if they are not.
type pair struct {
	a, b     model.Type
	pos      token.Position
	mismatch string
}

// Agreement reports gotos and undos whose types do not fit. The compiler cannot,
// because generated code connects them by id alone.
func Agreement(ctx context.Context, pkg *model.Package, loader *load.Loader) (diag.List, error) {
	var problems diag.List
	var pairs []pair
	for _, flow := range pkg.Flows {
		pairs = slices.Concat(pairs, gotoPairs(flow, &problems), undoPairs(flow))
	}
	// Most pairs name one type twice, which takes no loading to see.
	pairs = slices.DeleteFunc(pairs, func(p pair) bool { return p.a.PkgPath == p.b.PkgPath && p.a.Name == p.b.Name })

	var paths []string
	for _, p := range pairs {
		paths = append(paths, p.a.PkgPath, p.b.PkgPath)
	}
	slices.Sort(paths)
	loaded, err := loader.Types(ctx, slices.Compact(paths))
	if err != nil {
		return nil, err
	}
	for _, p := range pairs {
		a, b := lookup(loaded, p.a), lookup(loaded, p.b)
		if a == nil || b == nil || !types.Identical(a, b) {
			problems.Addf(p.pos, "%s", p.mismatch)
		}
	}
	return problems, nil
}

// gotoPairs returns the replies that must agree, and reports a goto where only one side has one.
func gotoPairs(flow *model.Flow, problems *diag.List) []pair {
	var pairs []pair
	from := flow.Endpoint
	for _, g := range flow.Gotos {
		switch to := g.Target; {
		case from.Reply != nil && to.Reply != nil:
			a, b := distinguish(*to.Reply, *from.Reply)
			pairs = append(pairs, pair{*to.Reply, *from.Reply, g.TargetPos, fmt.Sprintf(
				"%s replies with %s, but %s must reply with %s; give them one reply type, or use a stage that calls it", to.ID, a, from.ID, b)})
		case from.Reply != nil:
			problems.Addf(g.TargetPos, "%s never replies, but %s must; go to an endpoint that replies with %s", to.ID, from.ID, from.Reply.Name)
		case to.Reply != nil:
			problems.Addf(g.TargetPos, "%s replies, but %s is a terminator; go to a terminator, or use a stage that calls it", to.ID, from.ID)
		}
	}
	return pairs
}

func undoPairs(flow *model.Flow) []pair {
	var pairs []pair
	for _, stage := range flow.Stages {
		if undo := stage.Undo; undo != nil {
			a, b := distinguish(undo.Request, stage.Input)
			pairs = append(pairs, pair{undo.Request, stage.Input, stage.UndoPos, fmt.Sprintf(
				"%s takes %s, but an undo is sent the reply of %s, which is %s; make that its request type", undo.ID, a, stage.Callee.ID, b)})
		}
	}
	return pairs
}

// distinguish names two types, by their full paths if nothing less tells them apart.
func distinguish(a, b model.Type) (string, string) {
	if a.PkgName == b.PkgName && a.Name == b.Name {
		return a.PkgPath + "." + a.Name, b.PkgPath + "." + b.Name
	}
	return a.PkgName + "." + a.Name, b.PkgName + "." + b.Name
}

func lookup(loaded map[string]*types.Package, t model.Type) types.Type {
	if pkg := loaded[t.PkgPath]; pkg != nil {
		if obj := pkg.Scope().Lookup(t.Name); obj != nil {
			return obj.Type()
		}
	}
	return nil
}
