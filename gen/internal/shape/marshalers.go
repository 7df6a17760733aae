package shape

import (
	"go/types"
	"slices"
	"strconv"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// known lists the types whose JSON is more than a marshaler's secret.
var known = map[string]model.ShapeKind{
	"time.Time":                      model.Time,
	"encoding/json.Number":           model.Number,
	"encoding/json.RawMessage":       model.Raw,
	"encoding/json/jsontext.Value":   model.Raw,
	"math/big.Int":                   model.BigInt,
	"uuid.UUID":                      model.UUID,
	"github.com/google/uuid.UUID":    model.UUID,
	"github.com/gofrs/uuid.UUID":     model.UUID,
	"github.com/gofrs/uuid/v5.UUID":  model.UUID,
	"github.com/satori/go.uuid.UUID": model.UUID,
}

func qualified(obj types.Object) string { return obj.Pkg().Path() + "." + obj.Name() }

// marshaled fills in the shape of a type that encodes itself, or refuses one
// whose methods do not add up. It returns false if the type's structure decides.
func (r *reader) marshaled(s *model.Shape, t types.Type) bool {
	named, _ := t.(*types.Named)
	if named != nil && known[qualified(named.Obj())] != "" {
		s.Kind = known[qualified(named.Obj())]
		return true
	}
	writer, reader := writerOf(t), readerOf(t)
	if r.refusePromoted(s, t, writer) || r.refusePromoted(s, t, reader) {
		return true
	}
	basic, isBasic := t.Underlying().(*types.Basic)
	_, isMap := t.Underlying().(*types.Map)

	switch {
	case reader.exists() && reader.onValue && !isMap && !holdsNothing(t):
		r.refuse(s, "is decoded by "+methodName(reader)+", which has a value receiver and so fills in only a copy", "give that method a pointer receiver")
	case writer.exists() && reader.exists():
		if !r.refuseBypassed(s, t, writer, reader) {
			r.opaque(s, writer)
		}
	case writer.exists():
		r.oneWay(s, t, writer)
	case reader.exists() && reader.Name() == "UnmarshalText" && (!isBasic || basic.Info()&types.IsString == 0):
		r.refuse(s, "is decoded by "+methodName(reader)+", but is not encoded as text", "add MarshalText")
	case named != nil:
		base := r.marshalingBase(named)
		if base == "" {
			return false
		}
		r.refuse(s, "has the type "+s.Name+", which is defined from "+base+" and so drops its marshaler",
			"make it an alias, or a struct that embeds only "+base+", or give it methods of its own")
	default:
		return false
	}
	return true
}

// oneWay fills in the shape of a type that has a writer but no reader. It is
// decoded by its structure, so the writer may only add to that.
func (r *reader) oneWay(s *model.Shape, t types.Type, writer method) {
	added, ok := r.addedNames(writer)
	if !ok {
		r.refuse(s, "is encoded by "+methodName(writer)+", but has no method to decode it", "add Unm"+writer.Name()[1:])
		return
	}
	r.plain(s, t)
	for _, field := range s.Fields {
		// Decoding ignores case.
		if slices.ContainsFunc(added, func(name string) bool { return strings.EqualFold(name, field.Name) }) {
			r.refuse(s, "is encoded by "+methodName(writer)+", which adds a value under the JSON name of "+field.GoName+", so that field is lost",
				"give that value another JSON name, or add UnmarshalJSON")
		}
	}
}

func methodName(m method) string { return typeName(m.owner()) + "." + m.Name() }

// opaque fills in the shape of what writer writes.
func (r *reader) opaque(s *model.Shape, writer method) {
	owner := writer.owner().(*types.Named)
	obj := owner.Obj()
	if kind, ok := known[qualified(obj)]; ok {
		s.Kind = kind
		return
	}
	s.Kind, s.Marshaler = model.Custom, obj.Name()
	if !r.owns(obj) {
		s.Marshaler = qualified(obj)
	}
	if writer.Name() == "MarshalText" {
		s.Kind = model.Text
	} else {
		s.Elem = r.held(owner)
	}
}

// held returns the shape of the type argument that t wraps, or nil. Several make
// an object, whose fields are named by position.
func (r *reader) held(t *types.Named) *model.Shape {
	var fields []model.Field
	for param := range t.Origin().TypeParams().TypeParams() {
		if holds(t.Origin().Underlying(), param) {
			fields = append(fields, model.Field{Name: strconv.Itoa(len(fields) + 1), Shape: r.shape(t.TypeArgs().At(param.Index()))})
		}
	}
	switch len(fields) {
	case 0:
		return nil
	case 1:
		return fields[0].Shape
	}
	return &model.Shape{Kind: model.Object, PkgName: t.Obj().Pkg().Name(), Name: shortName(t) + ".args", Fields: fields}
}

// holds tells a wrapper such as Optional[T] from a type such as ID[T], whose
// parameter only keeps ids apart.
func holds(t types.Type, param *types.TypeParam) bool {
	switch t := types.Unalias(t).(type) {
	case *types.TypeParam:
		return t == param
	case *types.Named:
		return slices.ContainsFunc(slices.Collect(t.TypeArgs().Types()), func(arg types.Type) bool { return holds(arg, param) })
	case *types.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(v *types.Var) bool { return v.Name() != "_" && holds(v.Type(), param) })
	case *types.Map:
		return holds(t.Key(), param) || holds(t.Elem(), param)
	case interface{ Elem() types.Type }:
		return holds(t.Elem(), param)
	}
	return false
}

// needsAddress returns a type within t whose marshaler is skipped unless t is
// addressable, or nil.
func (r *reader) needsAddress(t types.Type) (inner types.Type) {
	t = types.Unalias(t)
	if inner, ok := r.byAddress[t]; ok {
		return inner
	}
	r.byAddress[t] = nil
	defer func() { r.byAddress[t] = inner }()

	if writer := writerOf(t); writer.onValue {
		return nil
	} else if writer.exists() && readerOf(t).exists() {
		return t
	}
	switch t := t.Underlying().(type) {
	case *types.Array:
		return r.needsAddress(t.Elem())
	case *types.Struct:
		for i := 0; i < t.NumFields() && inner == nil; i++ {
			if v := t.Field(i); jsonTag(t, i) != "-" && v.Name() != "_" {
				inner = r.needsAddress(v.Type())
			}
		}
	}
	return inner
}

// key returns the shape of the keys of the map s. They follow rules of their
// own, in which only the methods for text count.
func (r *reader) key(s *model.Shape, t types.Type) *model.Shape {
	key := &model.Shape{Kind: model.String}
	basic, isBasic := t.Underlying().(*types.Basic)
	writer, reader := find(t, writing, "MarshalText"), find(t, reading, "UnmarshalText")
	switch {
	case isBasic && basic.Kind() == types.Invalid:
		r.flaws[s] = append(r.flaws[s], flaw{invalid: true})
	case isBasic && basic.Info()&types.IsString != 0:
		// JSON writes such a key as it is, even if it has MarshalText, yet reads it with
		// UnmarshalText. That suits the usual enum, whose text is its value, so it is trusted.
	case isBasic && basic.Info()&types.IsInteger != 0 && !writer.onValue && !reader.exists():
		key.Kind, key.Bits = basicKind(basic)
	case writer.onValue && reader.exists() && !reader.onValue:
		if !r.refusePromoted(s, t, writer) {
			r.opaque(key, writer)
		}
	default:
		r.refuse(s, "has map keys of type "+typeName(t)+", which JSON cannot both write and read",
			"use strings, plain integers, or a type with MarshalText on its value and UnmarshalText on its pointer")
	}
	return key
}
