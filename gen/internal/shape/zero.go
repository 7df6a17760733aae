package shape

import (
	"go/types"
	"slices"

	"github.com/matsgen/matsgen/gen/internal/marshaler"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// addOptions records the options of an object's tags where they bear on what arrives.
// On most fields they do not: a zero value arrives as one, written or left out.
func (d *detailer) addOptions(o structure) {
	members := make(map[string]marshaler.Member, len(o.members))
	for _, m := range o.members {
		members[m.JSONName] = m
	}
	for i := range o.shape.Fields {
		f := &o.shape.Fields[i]
		m, ok := members[f.Name]
		if !ok {
			continue
		}
		switch {
		case o.defaults[f.Name] || !d.zeroSurvives(m.Type()):
			f.Zero = zero(omitted(m))
		case d.hasLooseIsZero(m.Type()):
			f.Zero = zero(m.Has("omitzero"))
		}
		// JSON ignores the option when such a scalar is written, but not when it is read.
		_, isScalar := dereferenced(m.Type()).Underlying().(*types.Basic)
		target := pointee(f.Shape)
		f.Quoted = m.Has("string") && isScalar && (target.Wire != nil || target.Digest != "")
	}
}

func zero(omitted bool) model.Zero {
	if omitted {
		return model.ZeroOmitted
	}
	return model.ZeroWritten
}

// omitted reports whether a field is left out while it is zero.
func omitted(m marshaler.Member) bool {
	switch t := m.Type().Underlying().(type) {
	case *types.Struct:
		return m.Has("omitzero")
	case *types.Array:
		return m.Has("omitzero") || m.Has("omitempty") && t.Len() == 0
	}
	return m.Has("omitzero") || m.Has("omitempty")
}

// zeroSurvives reports whether the zero value of t is known to arrive as itself when it is written.
func (d *detailer) zeroSurvives(t types.Type) bool {
	s := d.shape(t)
	if survives, ok := d.faithful[s]; ok {
		return survives
	}
	d.faithful[s] = true // for a struct that, by mistake, contains itself
	survives := true
	fields, isStruct := t.Underlying().(*types.Struct)
	switch reader := readerOf(t); {
	case s.Kind == model.Raw, s.Kind == model.Number: // they arrive as null and 0
		survives = false
	case d.body(reader) != nil && !d.readsOwnFields(t, d.body(reader)) && (s.Marshaler != "" || reader.Name() == "UnmarshalJSON"):
		survives = false
	case s.Kind == model.Array:
		survives = d.zeroSurvives(t.Underlying().(*types.Array).Elem())
	case isStruct && (s.Kind == model.Object || s.Wire != nil):
		survives = !slices.ContainsFunc(marshaler.Members(fields), func(m marshaler.Member) bool { return !omitted(m) && !d.zeroSurvives(m.Type()) })
	}
	d.faithful[s] = survives
	return survives
}

// readsOwnFields reports whether read decodes into the fields of the struct t, with no defaults.
func (d *detailer) readsOwnFields(t types.Type, read *marshaler.Func) bool {
	in := d.code.Reads(read)
	own, isStruct := t.Underlying().(*types.Struct)
	if in == nil || !isStruct || plainStruct(in.Type) == nil || len(defaultsOf(in)) > 0 {
		return false
	}
	decoded, members := marshaler.Members(plainStruct(in.Type)), marshaler.Members(own)
	return len(members) == own.NumFields() && !slices.ContainsFunc(members, func(m marshaler.Member) bool {
		return !slices.ContainsFunc(decoded, func(other marshaler.Member) bool { return other.JSONName == m.JSONName })
	})
}

// hasLooseIsZero reports whether omitzero would leave out values of t that hold something.
func (d *detailer) hasLooseIsZero(t types.Type) bool {
	if _, ok := dereferenced(t).Underlying().(*types.Struct); !ok {
		return false
	}
	obj, _, _ := types.LookupFieldOrMethod(t, true, nil, "IsZero")
	isZero, _ := obj.(*types.Func)
	fn := d.body(method{Func: isZero})
	return fn != nil && d.code.IgnoresFields(fn)
}

// defaults returns the JSON names of the fields that a reader fills in before it decodes.
func (d *detailer) defaults(reader method) map[string]bool {
	if read := d.body(reader); read != nil {
		return defaultsOf(d.code.Reads(read))
	}
	return nil
}

func defaultsOf(in *marshaler.Pass) map[string]bool {
	if in == nil || plainStruct(in.Type) == nil {
		return nil
	}
	names, preset := make(map[string]bool), in.Defaults()
	for _, m := range marshaler.Members(plainStruct(in.Type)) {
		if preset[m.Origin()] {
			names[m.JSONName] = true
		}
	}
	return names
}

func dereferenced(t types.Type) types.Type {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		return pointer.Elem()
	}
	return t
}
