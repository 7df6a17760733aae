package breaking

import (
	"iter"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// A pair is a shape as it was and as it is.
type pair struct{ old, now *model.Shape }

// A fit says whether the values of an old shape can be read as a new one.
type fit int

const (
	fits   fit = iota
	longer     // an array, of which an old reader keeps only the beginning
	narrower
	different
)

// align compares two shapes down to the objects that they hold, and returns
// those, if any. Pointers make no difference, since null reads as a zero value.
func align(old, now *model.Shape) (objects pair, result fit) {
	for layer := range layers(old, now) {
		if result = max(result, fitOf(layer.old, layer.now)); result == different {
			break
		}
		if layer.old.Kind == model.Object {
			return layer, result
		}
	}
	return pair{}, result
}

// layers yields two shapes, then the keys and elements that they hold, and so on.
func layers(old, now *model.Shape) iter.Seq[pair] {
	return func(yield func(pair) bool) {
		seen := make(map[pair]bool)
		for next := (pair{old, now}); next.old != nil && next.now != nil && !seen[next]; {
			seen[next] = true
			p := unwrap(next)
			if !yield(p) || p.old.Key != nil && p.now.Key != nil && !yield(unwrap(pair{p.old.Key, p.now.Key})) {
				return
			}
			if next = (pair{p.old.Elem, p.now.Elem}); p.old.Wire != nil && p.now.Wire != nil {
				next = pair{p.old.Wire, p.now.Wire}
			}
		}
	}
}

// unwrap looks through pointers, and through marshalers that only pass a value on.
func unwrap(p pair) pair {
	// One is kept if the other side is a marshaler that cannot be seen through,
	// since the change then lies in its code.
	opens := func(s, other *model.Shape) bool {
		return s.Wire != nil && s.Digest == "" && (other.Digest == "" || pointee(s.Wire).Marshaler != "")
	}
	for seen := make(map[pair]bool); ; {
		p = pair{pointee(p.old), pointee(p.now)}
		switch {
		case seen[p]:
			return p
		case opens(p.old, p.now):
			seen[p], p.old = true, p.old.Wire
		case opens(p.now, p.old) && (!unexamined(p.old) || fitOf(p.old, p.now) == different):
			seen[p], p.now = true, p.now.Wire
		default:
			return p
		}
	}
}

// unexamined reports whether s has a marshaler of which only the name is known:
// it is the standard library's, or comes from a lock of format 1.
func unexamined(s *model.Shape) bool { return s.Marshaler != "" && s.Wire == nil && s.Digest == "" }

func pointee(s *model.Shape) *model.Shape {
	for s.Kind == model.Pointer {
		s = s.Elem
	}
	return s
}

// fitOf compares the outermost layers.
func fitOf(old, now *model.Shape) fit {
	narrowerIf := func(condition bool) fit {
		if condition {
			return narrower
		}
		return fits
	}
	switch from, to := old.Kind, now.Kind; {
	case from == model.Uint && to == model.Int:
		return narrowerIf(now.Bits <= old.Bits)
	case from == model.Int && to == model.Uint, from == model.Slice && to == model.Array:
		return narrower
	case from == model.Array && to == model.Slice, from == model.Array && to == model.Array && now.Len > old.Len:
		return longer
	case from != to, (old.Elem == nil) != (now.Elem == nil), !sameMarshaler(old.Marshaler, now.Marshaler):
		return different
	}
	return narrowerIf(now.Bits < old.Bits || now.Len < old.Len)
}

// sameMarshaler allows for the module's own types to be renamed or moved.
func sameMarshaler(old, now string) bool {
	oldDot, nowDot := strings.LastIndex(old, "."), strings.LastIndex(now, ".")
	switch {
	case oldDot < 0 && nowDot < 0:
		return true
	case oldDot < 0 || nowDot < 0:
		return old[oldDot+1:] == now[nowDot+1:] // it has moved into the module, or out
	}
	return old == now
}
