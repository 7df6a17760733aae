package breaking

import (
	"strings"

	"github.com/matsgen/matsgen/gen/model"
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
	seen := make(map[pair]bool)
	for old != nil && !seen[pair{old, now}] {
		seen[pair{old, now}] = true
		old, now = pointee(old), pointee(now)
		if result = max(result, fitOf(old, now)); result == different {
			break
		}
		if old.Kind == model.Object {
			return pair{old, now}, result
		}
		old, now = old.Elem, now.Elem
	}
	return pair{}, result
}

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
	case from == model.Map:
		return fitOf(old.Key, now.Key)
	}
	return narrowerIf(now.Bits < old.Bits || now.Len < old.Len)
}

// sameMarshaler allows for the module's own types to be renamed or moved. What
// their methods write is beyond any comparison.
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
