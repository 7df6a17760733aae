// Package hosted finds the subscriptions and schedules that source code hosts.
//
// Their ids are arguments and not directives, and their packages need have no lock.
// So they are read from syntax alone, which an old commit has even where it can no
// longer be built.
package hosted

import (
	"cmp"
	"go/ast"
	"go/token"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/directive"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// Marks are texts of which a file that hosts anything has at least one.
var Marks = []string{subscribe, schedule}

const (
	subscribe = "Subscribe"
	schedule  = "Schedule"
)

// Unknown stands in an id for a part that only the running program knows.
const Unknown = "*"

// A Kind is what a stage is hosted as.
type Kind string

// The kinds of stage that no directive declares.
const (
	Subscription Kind = "subscription"
	Schedule     Kind = "schedule"
)

// A Stage is a subscription or a schedule.
type Stage struct {
	Kind Kind
	ID   string
	// Topic is the id of a subscription's topic, or empty if its package cannot be found.
	Topic string
	Pos   token.Position
}

// Stages returns what the package in a directory hosts.
func (t *Tree) Stages(dir string) (stages []Stage) {
	for _, f := range t.in(dir).files {
		ast.PreorderStack(f.File, nil, func(node ast.Node, stack []ast.Node) bool {
			switch node := node.(type) {
			case *ast.SelectorExpr:
				stages = append(stages, t.stagesAt(f, node, node.Sel.Name, stack)...)
			case *ast.Ident:
				if selector, ok := stack[len(stack)-1].(*ast.SelectorExpr); (!ok || selector.Sel != node) && isReference(node, stack) {
					stages = append(stages, t.stagesAt(f, node, node.Name, stack)...)
				}
			}
			return true
		})
	}
	return stages
}

// isReference tells a function that is used from a name that is declared, or is a field's.
func isReference(id *ast.Ident, stack []ast.Node) bool {
	switch parent := stack[len(stack)-1].(type) {
	case *ast.FuncDecl, *ast.Field:
		return false
	case *ast.KeyValueExpr:
		return parent.Key != id
	}
	return declaration(id) == nil
}

// stagesAt returns what is hosted by a mention of the named function.
func (t *Tree) stagesAt(f *file, fn ast.Expr, name string, stack []ast.Node) (stages []Stage) {
	if name != schedule && (!strings.HasPrefix(name, subscribe) || name == subscribe) {
		return nil
	}
	ids, pos := []string{Unknown}, fn.Pos() // for a function that is called elsewhere
	if call, ok := stack[len(stack)-1].(*ast.CallExpr); ok && call.Fun == fn {
		if len(call.Args) < 3 {
			return nil
		}
		ids, pos = t.values(f, call.Args[1], 0), call.Args[1].Pos()
	}
	stage, ok := t.kindOf(f, fn, name, ids)
	if !ok {
		return nil
	}
	for _, id := range ids {
		stage.ID, stage.Pos = id, t.fset.Position(pos)
		stages = append(stages, stage)
	}
	return stages
}

// kindOf returns a stage without its id, if fn is the runtime's Schedule or a generated Subscribe function.
func (t *Tree) kindOf(f *file, fn ast.Expr, name string, ids []string) (Stage, bool) {
	paths := t.providers(f, fn)
	if name == schedule {
		return Stage{Kind: Schedule}, slices.Contains(paths, model.RuntimePath)
	}
	if _, unqualified := fn.(*ast.Ident); unqualified && f.pkg.topics[name] != "" {
		return Stage{Kind: Subscription, Topic: f.pkg.topics[name]}, true
	}
	for _, path := range paths {
		pkg := t.imported(f, path)
		// A dependency may have gone with its last use. The call must then speak for itself.
		likely := len(pkg.files) == 0 && strings.Contains(ids[0], ".") && f.pkg.usesRuntime()
		if pkg.topics[name] != "" || likely {
			return Stage{Kind: Subscription, Topic: pkg.topics[name]}, true
		}
	}
	return Stage{}, false
}

// topicsOf returns the ids of the topics that the directives declare, by their Subscribe functions.
func topicsOf(set directive.Set) map[string]string {
	topics := make(map[string]string)
	for _, t := range set.Types {
		for _, d := range t.Directives {
			if _, rest, _ := strings.Cut(d.Subject.Text, "."); d.Verb == directive.Topic {
				topic := model.Topic{Name: cmp.Or(d.As.Text, model.GoName(rest))}
				topics[topic.SubscribeName()] = d.Subject.Text
			}
		}
	}
	return topics
}
