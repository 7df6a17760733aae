package shape

import (
	"cmp"
	"go/token"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/model"
)

const orSkip = `, or tag it json:"-"`

// A flaw is a way in which a shape loses data.
type flaw struct {
	problem, fix string
	invalid      bool // the type checker knows the problem

	// These are set if the flaw lies in one of the shape's fields.
	field   string
	pos     token.Position
	foreign bool // the field is declared in another module
}

func (r *reader) refuse(s *model.Shape, problem, fix string) {
	r.flaws[s] = append(r.flaws[s], flaw{problem: problem, fix: fix})
}

// A place is how far a walk from a message's type has come.
type place struct {
	path    string
	pos     token.Position // the latest that the user can edit
	foreign bool           // set once the walk is past that position, in another module
}

func (p place) field(name string, pos token.Position) place {
	if name == "" { // a type argument
		return p
	}
	return place{p.path + "." + name, cmp.Or(pos, p.pos), !pos.IsValid()}
}

// report gives each position of the user's source at most one diagnostic: the
// first flaw that lies there or, in another module's types, behind it.
func (r *reader) report(carried []*model.Type) diag.List {
	if len(r.flaws) == 0 {
		return nil
	}
	type visit struct {
		shape *model.Shape
		pos   token.Position
	}
	var problems diag.List
	visited, reported := make(map[visit]bool), make(map[token.Position]bool)

	var walk func(*model.Shape, place)
	walk = func(s *model.Shape, at place) {
		if s == nil {
			return
		}
		wrapped := at // a type argument is chosen where the type is used
		if s.Pos.IsValid() {
			at.pos, at.foreign = s.Pos, false
		}
		if visited[visit{s, at.pos}] {
			return
		}
		visited[visit{s, at.pos}] = true
		for _, f := range r.flaws[s] {
			at := at
			if f.field != "" {
				at = at.field(f.field, f.pos)
				at.foreign = f.foreign
			}
			if !reported[at.pos] {
				reported[at.pos] = true
				problems.Addf(at.pos, "%s %s", abridge(at.path), r.explain(f, at))
			}
		}
		for _, field := range s.Fields {
			walk(field.Shape, at.field(field.GoName, field.Pos))
		}
		if s.Kind == model.Custom {
			at = wrapped
		}
		walk(s.Elem, at)
	}
	for _, t := range carried {
		walk(t.Shape, place{path: t.Name, pos: t.Pos})
	}
	return problems
}

func (r *reader) explain(f flaw, at place) string {
	switch {
	case f.invalid:
		return "has an invalid type (" + r.typeError(at.pos) + "); make its declaration compile without generated code"
	case at.foreign:
		return f.problem + "; it is declared in another module, so use a type of your own" + orSkip
	}
	return f.problem + "; " + f.fix
}

// abridge leaves out the middle of a very long path.
func abridge(path string) string {
	const kept = 6
	if parts := strings.Split(path, "."); len(parts) > 3*kept {
		return strings.Join(slices.Concat(parts[:kept], []string{"…"}, parts[len(parts)-kept:]), ".")
	}
	return path
}
