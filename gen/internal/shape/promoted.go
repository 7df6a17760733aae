package shape

import (
	"go/types"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// refusePromoted refuses a struct whose method is promoted from one field, and so
// knows nothing of the others.
func (r *reader) refusePromoted(s *model.Shape, t types.Type, m method) bool {
	var path []string
	var site flaw
	for _, index := range m.via {
		outer := t.Underlying().(*types.Struct)
		embedded := outer.Field(index)
		path, t = append(path, embedded.Name()), embedded.Type()
		_, pos := r.describe(embedded)
		if site.field, site.foreign = strings.Join(path, "."), !pos.IsValid(); pos.IsValid() {
			site.pos = pos
		}

		for i := range outer.NumFields() {
			if v := outer.Field(i); i != index && v.Name() != "_" && jsonTag(outer, i) != "-" && !holdsNothing(v.Type()) {
				site.problem = "is embedded, so its " + m.Name() + " handles the whole struct and " + v.Name() + " is lost"
				break
			}
		}
		switch t.Underlying().(type) {
		case *types.Pointer, *types.Interface:
			if site.problem == "" {
				site.problem = "is embedded, so its " + m.Name() + " is called even while it is nil"
			}
		}
		if site.problem != "" {
			site.fix = "give the field a name"
			r.flaws[s] = append(r.flaws[s], site)
			return true
		}
	}
	return false
}

// refuseBypassed refuses a struct that has a field for its own marshaler to carry, while JSON
// calls a method that is promoted from an embedded type, and knows nothing of that field.
func (r *reader) refuseBypassed(s *model.Shape, t types.Type, writer, reader method) bool {
	promoted := writer
	if len(reader.via) > len(writer.via) {
		promoted = reader
	}
	// The first level on the way to that method which has a writer of its own, or dropped one.
	var problem, fix string
	for _, index := range promoted.via {
		own := find(t, writing, "MarshalJSON")
		if !own.exists() || len(own.via) > 0 {
			own = find(t, writing, "MarshalText")
		}
		named, _ := types.Unalias(t).(*types.Named)
		switch {
		case problem != "":
		case own.exists() && len(own.via) == 0:
			problem = "has " + methodName(own) + ", but JSON calls the promoted " + methodName(promoted)
			fix = "give it both MarshalJSON and UnmarshalJSON of its own"
		case named != nil && r.marshalingBase(named) != "":
			problem = "is defined from " + r.marshalingBase(named) + ", and so is left with the promoted " + methodName(promoted)
			fix = "make it an alias, or give it methods of its own"
		}
		outer := t.Underlying().(*types.Struct)
		for i := 0; problem != "" && i < outer.NumFields(); i++ {
			if v := outer.Field(i); i != index && v.Name() != "_" && !holdsNothing(v.Type()) {
				r.refuse(s, problem+", and "+v.Name()+" is lost", fix)
				return true
			}
		}
		t = outer.Field(index).Type()
	}
	return false
}
