package shape

import (
	"go/types"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// A marshaler that JSON skips is harmless as long as the type's structure holds all its
// data. Unexported fields are refused wherever structure decides, which leaves those
// tagged json:"-": only a marshaler can carry them.

func marshalsBothWays(t types.Type) bool { return writerOf(t).exists() && readerOf(t).exists() }

// carriedByMarshaler returns a field that is lost if t is encoded by its structure, and
// not by its own marshalers or those of the type that it is defined from.
func (r *reader) carriedByMarshaler(t types.Type) string {
	if named, ok := types.Unalias(t).(*types.Named); marshalsBothWays(t) || ok && r.marshalingBase(named) != "" {
		return skippedField(t, make(map[types.Type]bool))
	}
	return ""
}

// skippedField returns the path of a field tagged json:"-" within t, if there is one
// that no marshaler further in can carry.
func skippedField(t types.Type, visited map[types.Type]bool) string {
	if visited[t] || len(visited) > maxNesting {
		return ""
	}
	visited[t] = true
	switch t := t.Underlying().(type) {
	case *types.Struct:
		for i := range t.NumFields() {
			v := t.Field(i)
			if v.Name() == "_" || holdsNothing(v.Type()) {
				continue
			}
			if jsonTag(t, i) == "-" {
				return v.Name()
			}
			if !marshalsBothWays(v.Type()) {
				if path := skippedField(v.Type(), visited); path != "" {
					return v.Name() + "." + path
				}
			}
		}
	case interface{ Elem() types.Type }:
		if !marshalsBothWays(t.Elem()) {
			return skippedField(t.Elem(), visited)
		}
	}
	return ""
}

// outranked refuses a struct that has a field for its own marshaler to carry, while JSON
// calls a method that is promoted from an embedded type, and knows nothing of that field.
func (r *reader) outranked(s *model.Shape, t types.Type, writer, reader method) bool {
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
