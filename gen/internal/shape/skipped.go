package shape

import (
	"go/types"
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
