package lock

import (
	"fmt"
	"strconv"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// scalars are the shapes that are spelled as one word.
var scalars = func() map[string]model.Shape {
	all := []model.Shape{{Kind: model.Float, Bits: 32}, {Kind: model.Float, Bits: 64}}
	for _, bits := range []int{8, 16, 32, 64} {
		all = append(all, model.Shape{Kind: model.Int, Bits: bits}, model.Shape{Kind: model.Uint, Bits: bits})
	}
	for _, kind := range []model.ShapeKind{model.Bool, model.String, model.Bytes, model.Time, model.UUID, model.Number, model.BigInt, model.Raw} {
		all = append(all, model.Shape{Kind: kind})
	}
	byWord := make(map[string]model.Shape)
	for _, s := range all {
		byWord[spell(&s, nil)] = s
	}
	return byWord
}()

// spell writes the outermost layer of s, and leaves the rest to part.
func spell(s *model.Shape, part func(*model.Shape) string) string {
	switch s.Kind {
	case model.Int, model.Uint, model.Float:
		return string(s.Kind) + strconv.Itoa(s.Bits)
	case model.Quoted:
		return "quoted " + part(s.Elem)
	case model.Pointer:
		return "*" + part(s.Elem)
	case model.Slice:
		return "[]" + part(s.Elem)
	case model.Array:
		return fmt.Sprintf("[%d]%s", s.Len, part(s.Elem))
	case model.Map:
		return "map[" + part(s.Key) + "]" + part(s.Elem)
	case model.Text, model.Custom:
		text := string(s.Kind) + "(" + s.Marshaler + ")"
		if s.Elem != nil {
			text += " of " + part(s.Elem)
		}
		return text
	}
	return string(s.Kind)
}

// Spell describes a shape in a lock's words, down to the first object.
func Spell(s *model.Shape) string {
	seen := make(map[*model.Shape]bool)
	var part func(*model.Shape) string
	part = func(s *model.Shape) string {
		if seen[s] {
			return "…"
		}
		seen[s] = true
		defer delete(seen, s)
		if s.Wire != nil && s.Elem == nil {
			return spell(s, part) + " as " + part(s.Wire)
		}
		return spell(s, part)
	}
	return part(s)
}
