package shape

import (
	"cmp"
	"fmt"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// An object collects the fields of a struct and of those it embeds.
//
// It needs none of encoding/json's rules for which of two fields with one name
// wins: the other is lost either way, so the struct is refused.
type object struct {
	*reader
	out     *model.Shape
	goNames map[string]string        // by JSON name
	entered map[*types.Struct]string // where each struct is embedded
}

// An embedding is the way to a struct whose fields are promoted.
type embedding struct {
	prefix   string
	pos      token.Position
	optional bool
}

func (r *reader) addFields(s *model.Shape, t *types.Struct) {
	o := object{r, s, make(map[string]string), map[*types.Struct]string{t: "the struct itself"}}
	o.add(t, embedding{})
}

func (o object) add(t *types.Struct, via embedding) {
	for i := range t.NumFields() {
		v, tag := t.Field(i), jsonTag(t, i)
		if tag == "-" || v.Name() == "_" {
			continue
		}
		doc, pos := o.describe(v)
		field := model.Field{GoName: via.prefix + v.Name(), Optional: via.optional, Doc: doc, Pos: cmp.Or(pos, via.pos)}
		refuse := func(problem, fix string) {
			o.flaws[o.out] = append(o.flaws[o.out], flaw{field: field.GoName, pos: field.Pos, foreign: !pos.IsValid(), problem: problem, fix: fix})
		}

		name := tagName(tag)
		pointer, isPointer := types.Unalias(v.Type()).(*types.Pointer)
		target := v.Type()
		if isPointer {
			target = pointer.Elem()
		}
		inner, isStruct := target.Underlying().(*types.Struct)
		embedsStruct := v.Embedded() && isStruct
		var hidden string
		if embedsStruct && name == "" {
			hidden = o.carriedByMarshaler(target)
		}

		switch {
		case !v.Exported() && !embedsStruct:
			if !holdsNothing(v.Type()) {
				refuse("is unexported, so JSON leaves it out", "export it"+orSkip)
			}
		case !v.Exported() && isPointer:
			refuse("is an embedded pointer to an unexported struct, which JSON cannot allocate when it decodes", "embed it by value, or export its type")
		case !v.Exported() && name != "" && writerOf(target).exists():
			refuse("is embedded and unexported, so JSON cannot call its "+writerOf(target).Name(), "make it an exported field")
		case hidden != "":
			refuse("is embedded, but the struct does not get its marshaler, so "+hidden+" is lost", "give the field a name")
		case embedsStruct && name == "":
			if first, again := o.entered[inner]; !again {
				o.entered[inner] = field.GoName
				o.add(inner, embedding{field.GoName + ".", field.Pos, via.optional || isPointer})
			} else if !holdsNothing(inner) {
				refuse("repeats the JSON names of "+first+", so their fields are lost", "give it a JSON name of its own"+orSkip)
			}
		default:
			field.Name = cmp.Or(name, v.Name())
			if first, taken := o.goNames[field.Name]; taken {
				refuse(fmt.Sprintf("has the JSON name %q, as %s has, so at least one of them is lost", field.Name, first), "give one of them another name"+orSkip)
				continue
			}
			o.goNames[field.Name] = field.GoName
			options := strings.Split(tag, ",")[1:]
			field.OmitsNil = slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero")
			field.Optional = via.optional || field.OmitsNil
			field.Shape = o.shape(v.Type())
			if slices.Contains(options, "string") && quotable(o.shape(target)) {
				field.Shape = &model.Shape{Kind: model.Quoted, Elem: o.shape(target)}
				if isPointer {
					field.Shape = &model.Shape{Kind: model.Pointer, Elem: field.Shape}
				}
			}
			o.out.Fields = append(o.out.Fields, field)
		}
	}
}

func jsonTag(t *types.Struct, i int) string { return reflect.StructTag(t.Tag(i)).Get("json") }

// validName reports whether encoding/json heeds the name in a tag.
func validName(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("!#$%&()*+-./:;<=>?@[]^_{|}~ ", r)
	})
}

// quotable reports whether the tag option "string" has any effect.
func quotable(s *model.Shape) bool {
	return slices.Contains([]model.ShapeKind{model.Bool, model.Int, model.Uint, model.Float, model.String, model.Number}, s.Kind)
}

// holdsNothing recognises markers such as noCopy, which have no data to lose.
func holdsNothing(t types.Type) bool {
	switch t := t.Underlying().(type) {
	case *types.Struct:
		return t.NumFields() == 0
	case *types.Array:
		return t.Len() == 0
	}
	return false
}
