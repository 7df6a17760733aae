package shape

import (
	"go/types"
	"slices"
	"strconv"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/marshaler"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// maxWrapped is the length of a type's name at which its marshalers are no longer
// followed. Nothing else ends a generic one that wraps its argument ever deeper.
const maxWrapped = 2000

// examine records what a type's marshalers write, as far as their code shows it,
// and a digest of the rest.
func (d *detailer) examine(t typed) {
	s, writer, reader := t.shape, writerOf(t.typ), readerOf(t.typ)
	if t.isKey {
		writer, reader = find(t.typ, writing, "MarshalText"), find(t.typ, reading, "UnmarshalText")
	}
	write, read := d.body(writer), d.body(reader)
	if write == nil || read == nil || len(s.FullName) > maxWrapped {
		return
	}
	owner := writer.owner().(*types.Named)
	if d.examineEnumeration(s, owner, write) {
		return
	}
	both := []*marshaler.Func{write, read}
	out, in := d.code.Writes(write), d.code.Reads(read)
	// What is computed from a type argument may not show it, and the argument must be compared.
	if out == nil || s.Elem != nil && !out.Verbatim() && plainStruct(out.Type) == nil {
		s.Digest, s.Constants = d.code.Digest(both), d.constantsWithin(owner)
		return
	}
	if fields := plainStruct(out.Type); fields != nil {
		if in == nil || plainStruct(in.Type) == nil {
			s.Digest, in = d.code.Digest(both[1:]), nil
		}
		s.Wire = d.wireObject(s, owner, write, read, out, in)
		return
	}
	s.Wire = d.shape(instantiate(out.Type, write, owner))
	switch agree := in != nil && types.Identical(instantiate(in.Type, read, owner).Underlying(), instantiate(out.Type, write, owner).Underlying()); {
	case !out.Verbatim() && agree:
		s.Digest = d.code.Digest(both, out, in)
	case !out.Verbatim():
		s.Digest = d.code.Digest(both, out)
	case !agree:
		s.Digest = d.code.Digest(both[1:])
	}
	if s.Digest != "" {
		s.Constants = d.constantsWithin(owner)
	} else {
		s.Wire = d.convertedFrom(s.Wire, out.Unconverted())
	}
}

// constantsWithin returns the constants of a type and of its fields, any of which
// its marshaler may write. A field with a marshaler of its own is left to that.
func (d *detailer) constantsWithin(t types.Type) []model.Constant {
	constants := d.constants(t)
	if fields, ok := t.Underlying().(*types.Struct); ok {
		for field := range fields.Fields() {
			if !writerOf(field.Type()).exists() {
				constants = union(constants, d.constants(field.Type()))
			}
		}
	}
	return spellConstants(constants)
}

// convertedFrom returns a scalar's shape with the constants of the type that it was converted from.
func (d *detailer) convertedFrom(s *model.Shape, from types.Type) *model.Shape {
	if constants := d.constants(from); constants != nil && quotable(s) && s.Name == "" {
		return &model.Shape{Kind: s.Kind, Bits: s.Bits, Constants: spellConstants(constants)}
	}
	return s
}

// examineEnumeration records what is written for each constant, if that can be
// worked out for all. Their numbers, and the code, are then free to change.
func (d *detailer) examineEnumeration(s *model.Shape, t *types.Named, write *marshaler.Func) bool {
	wire := &model.Shape{PkgName: t.Obj().Pkg().Name(), Name: shortName(t) + ".json"}
	zeroIsWritten := false
	for _, c := range d.constants(t) {
		text, outcome := d.code.Evaluate(write, c.Val())
		if outcome == marshaler.Refused {
			continue
		}
		if write.Name() == "MarshalText" {
			text = strconv.Quote(text)
		}
		kind, bits := model.String, 0
		if _, err := strconv.ParseInt(text, 10, 64); err == nil {
			kind, bits = basicKind(t.Underlying().(*types.Basic))
		} else if text == "null" {
			continue
		} else if !strings.HasPrefix(text, `"`) || strings.ContainsAny(text, "\r\n") {
			return false
		}
		if outcome == marshaler.Unknown || wire.Kind != "" && wire.Kind != kind {
			return false
		}
		wire.Kind, wire.Bits, wire.Constants = kind, bits, append(wire.Constants, model.Constant{Name: c.Name(), Value: text})
		zeroIsWritten = zeroIsWritten || slices.Contains([]string{"0", `""`}, c.Val().ExactString())
	}
	if len(wire.Constants) < 2 { // a lone constant is a special case among other values
		return false
	}
	s.Wire, d.faithful[s] = wire, zeroIsWritten
	return true
}

// plainStruct returns the struct behind t, unless t marshals itself or is none.
func plainStruct(t types.Type) *types.Struct {
	if fields, ok := t.Underlying().(*types.Struct); ok && !writerOf(t).exists() {
		return fields
	}
	return nil
}

// wireObject returns the fields that the marshalers of s write or read. in may be nil.
func (d *detailer) wireObject(s *model.Shape, owner *types.Named, write, read *marshaler.Func, out, in *marshaler.Pass) *model.Shape {
	wire := &model.Shape{Kind: model.Object, PkgName: owner.Obj().Pkg().Name(), Name: shortName(owner) + ".json", Pos: s.Pos}
	written := marshaler.Members(plainStruct(out.Type))
	decoded := written
	if in != nil {
		decoded = marshaler.Members(plainStruct(in.Type))
	}
	lacks := func(all []marshaler.Member, m marshaler.Member) bool {
		return !slices.ContainsFunc(all, func(other marshaler.Member) bool { return strings.EqualFold(other.JSONName, m.JSONName) })
	}
	var members []marshaler.Member
	converted := out.Converted()
	add := func(m marshaler.Member, fn *marshaler.Func, digest string) {
		_, pos := d.describe(m.Var)
		from := converted[m.Origin()]
		m.Var = types.NewField(m.Pos(), m.Pkg(), m.Name(), instantiate(m.Type(), fn, owner), false)
		shape := d.convertedFrom(d.shape(m.Type()), from)
		if target := pointee(shape); m.Has("string") && quotable(target) {
			shape = &model.Shape{Kind: model.Quoted, Elem: target}
		}
		members = append(members, m)
		wire.Fields = append(wire.Fields, model.Field{Name: m.JSONName, GoName: m.Name(), Shape: shape, Digest: digest, Pos: pos})
	}
	computed := out.Computed()
	for _, m := range written {
		if lacks(decoded, m) {
			add(m, write, model.Unread)
		} else {
			add(m, write, computed[m.Origin()])
		}
	}
	for _, m := range decoded {
		if lacks(written, m) {
			add(m, read, model.Unwritten)
		}
	}
	d.objects = append(d.objects, structure{wire, members, defaultsOf(in)})
	return wire
}

func pointee(s *model.Shape) *model.Shape {
	if s.Kind == model.Pointer {
		return s.Elem
	}
	return s
}

// instantiate returns t, which is from the body of a method, with the type
// arguments of owner in place of the method's type parameters.
func instantiate(t types.Type, method *marshaler.Func, owner *types.Named) types.Type {
	if owner.TypeArgs().Len() == 0 {
		return t
	}
	sub := make(substitution)
	for param := range method.Signature().RecvTypeParams().TypeParams() {
		sub[param] = owner.TypeArgs().At(param.Index())
	}
	return sub.apply(t)
}

// A substitution maps type parameters, and the local types that may hold them, to what they become.
type substitution map[types.Type]types.Type

func (sub substitution) apply(t types.Type) types.Type {
	t = types.Unalias(t)
	if result, ok := sub[t]; ok {
		return result
	}
	switch t := t.(type) {
	case *types.Pointer:
		return types.NewPointer(sub.apply(t.Elem()))
	case *types.Slice:
		return types.NewSlice(sub.apply(t.Elem()))
	case *types.Array:
		return types.NewArray(sub.apply(t.Elem()), t.Len())
	case *types.Map:
		return types.NewMap(sub.apply(t.Key()), sub.apply(t.Elem()))
	case *types.Struct:
		var fields []*types.Var
		var tags []string
		for i := range t.NumFields() {
			v := t.Field(i)
			fields, tags = append(fields, types.NewField(v.Pos(), v.Pkg(), v.Name(), sub.apply(v.Type()), v.Embedded())), append(tags, t.Tag(i))
		}
		return types.NewStruct(fields, tags)
	case *types.Named:
		if obj := t.Obj(); obj.Pkg() != nil && obj.Parent() != obj.Pkg().Scope() && t.TypeArgs().Len() == 0 {
			local := types.NewNamed(types.NewTypeName(obj.Pos(), obj.Pkg(), obj.Name(), nil), nil, nil)
			sub[t] = local
			local.SetUnderlying(sub.apply(t.Underlying()))
			return local
		}
		var args []types.Type
		for arg := range t.TypeArgs().Types() {
			args = append(args, sub.apply(arg))
		}
		if len(args) > 0 {
			instance, _ := types.Instantiate(nil, t.Origin(), args, false) // only validation can fail
			return instance
		}
	}
	return t
}
