package jsonvalue

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// A typeInfo is what the codec knows of a Go type. It is worked out once, so that a
// value pays only for the checks that its type calls for.
type typeInfo struct {
	reflect.Type
	kind      reflect.Kind
	size      int
	key, elem *typeInfo
	fields    []fieldInfo
	// emptyFields are the JSON names of those that hold nothing, and so are not among fields.
	emptyFields []string
	// wrapped is the type that the UnmarshalJSON of a wrapper such as Optional[T] decodes into.
	wrapped *typeInfo
	// opened is what a JSON object allocates besides its members: a map's
	// table, or the structs that are embedded through pointers.
	opened int
	// standard is set for a type whose marshalers are known.
	standard *standardType
	// custom says that the type has other marshalers.
	custom bool

	// These cover the types within it too. widest is the most that one allocates.
	traits traits
	widest int
}

// A fieldInfo is a field of a struct, or of one that it embeds.
type fieldInfo struct {
	*typeInfo
	goName string
	// name is the JSON name, and is empty for an unexported field.
	name                string
	index               []int
	omitEmpty, omitZero bool
	// quoted says that the value is written within a string.
	quoted bool
}

type traits uint8

const (
	// mayChange marks a type with values that JSON would change.
	mayChange traits = 1 << iota
	// mayNest marks a type whose JSON can be of any depth.
	mayNest
	hasCustomDecoder
	hasFloat32
)

var (
	jsonMarshaler   = reflect.TypeFor[json.Marshaler]()
	jsonUnmarshaler = reflect.TypeFor[json.Unmarshaler]()
	textMarshaler   = reflect.TypeFor[encoding.TextMarshaler]()
	textUnmarshaler = reflect.TypeFor[encoding.TextUnmarshaler]()

	typeInfos sync.Map // by reflect.Type
)

func encodesItself(t reflect.Type) bool {
	return t.Implements(jsonMarshaler) || t.Implements(textMarshaler)
}

func decodesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(jsonUnmarshaler) || reflect.PointerTo(t).Implements(textUnmarshaler)
}

func infoFor[T any]() *typeInfo { return infoOf(reflect.TypeFor[T]()) }

func infoOf(t reflect.Type) *typeInfo {
	if info, ok := typeInfos.Load(t); ok {
		return info.(*typeInfo)
	}
	graph := typeGraph{}
	info := graph.add(t)
	for graph.spread() {
		continue
	}
	typeInfos.Store(t, info)
	return info
}

// A typeGraph holds the types that are reached from one.
type typeGraph map[reflect.Type]*typeInfo

func (g typeGraph) add(t reflect.Type) *typeInfo {
	if info := g[t]; info != nil {
		if info.widest == 0 { // it is still being read, so it contains itself
			info.traits |= mayNest
		}
		return info
	}
	info := &typeInfo{Type: t, kind: t.Kind(), size: int(t.Size()), standard: standardTypes[t.PkgPath()+"."+t.Name()]}
	g[t] = info
	if info.standard != nil {
		info.traits = info.standard.traits
	} else {
		g.addMethods(info)
		g.addParts(info)
		if wrapped := wrappedBy(t); wrapped != nil {
			info.wrapped = g.add(wrapped)
		}
	}
	info.widest = 1 + info.size + info.opened
	return info
}

// wrappedBy returns the one type that t holds besides flags, if t decodes itself and is
// generic or hides that field. Otherwise it returns nil.
func wrappedBy(t reflect.Type) (wrapped reflect.Type) {
	switch {
	case !reflect.PointerTo(t).Implements(jsonUnmarshaler):
	case t.Kind() == reflect.Map && t.Key().Kind() == reflect.Bool: // as oapi-codegen's Nullable[T] is
		return t.Elem()
	case t.Kind() == reflect.Struct:
		held := slices.DeleteFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return f.Type.Size() <= 1 })
		if len(held) == 1 && (!held[0].IsExported() || strings.Contains(t.Name(), "[")) {
			return held[0].Type
		}
	}
	return nil
}

func (typeGraph) addMethods(info *typeInfo) {
	pointer := reflect.PointerTo(info.Type)
	info.custom = encodesItself(pointer)
	if pointer.Implements(jsonMarshaler) {
		info.traits |= mayNest
	}
	if decodesItself(info.Type) {
		info.traits |= hasCustomDecoder
	}
}

func (g typeGraph) addParts(info *typeInfo) {
	const mapHeader, mapSlots = 48, 4
	switch info.kind {
	case reflect.Float32:
		info.traits |= hasFloat32
	case reflect.Interface:
		info.traits |= mayChange | mayNest
		info.key, info.elem, info.opened = g.add(reflect.TypeFor[string]()), info, mapHeader+mapSlots*2*info.size
	case reflect.Slice, reflect.Array:
		info.elem = g.add(info.Elem())
	case reflect.Pointer:
		if info.elem = g.add(info.Elem()); info.elem.mayBeNull() {
			info.traits |= mayChange
		}
	case reflect.Map:
		info.key, info.elem = g.add(info.Key()), g.add(info.Elem())
		info.opened = mapHeader + mapSlots*(info.key.size+info.elem.size)
		if info.hasTextKeys() {
			info.traits |= mayChange
		}
	case reflect.Struct:
		g.addFields(info, info.Type, nil, map[reflect.Type]bool{})
		// Of two fields with one name, JSON takes the less deeply embedded.
		slices.SortStableFunc(info.fields, func(a, b fieldInfo) int { return len(a.index) - len(b.index) })
	}
}

// addFields, like encoding/json, enters each embedded struct type only once.
func (g typeGraph) addFields(info *typeInfo, t reflect.Type, via []int, entered map[reflect.Type]bool) {
	entered[t] = true
	for f := range t.Fields() {
		tag, index, target := f.Tag.Get("json"), slices.Concat(via, f.Index), f.Type
		if target.Kind() == reflect.Pointer {
			target = target.Elem()
		}
		options := strings.Split(tag, ",")
		embedsStruct := f.Anonymous && target.Kind() == reflect.Struct
		field := fieldInfo{goName: f.Name, index: index, omitEmpty: slices.Contains(options[1:], "omitempty"), omitZero: slices.Contains(options[1:], "omitzero")}
		// The option has an effect only on booleans, numbers and strings.
		field.quoted = slices.Contains(options[1:], "string") && (target.Kind() <= reflect.Float64 || target.Kind() == reflect.String) && !decodesItself(target)
		switch {
		case tag == "-" || f.Name == "_":
			continue
		case f.Type.Size() == 0:
			info.emptyFields = append(info.emptyFields, cmp.Or(options[0], f.Name))
			continue
		case embedsStruct && options[0] == "" && (!info.custom || !encodesItself(reflect.PointerTo(target))):
			if !entered[target] {
				if target != f.Type {
					info.opened += int(target.Size())
				}
				g.addFields(info, target, index, entered)
			}
			continue
		case f.IsExported() || embedsStruct:
			field.name = cmp.Or(options[0], f.Name)
		case !info.custom:
			info.traits |= mayChange
		case !strings.Contains(t.Name(), "[") || (f.Type.Kind() == reflect.Map || f.Type.Kind() == reflect.Slice) && wrappedBy(t) == nil:
			// It is the marshaler's own affair, and may be behind a lock. What a
			// wrapper such as Optional[T] holds is the application's.
			continue
		}
		field.typeInfo = g.add(f.Type)
		info.fields = append(info.fields, field)
	}
}

// spread gives each type the traits of its parts, and reports whether that changed any.
func (g typeGraph) spread() (changed bool) {
	for _, info := range g {
		parts := []*typeInfo{info.key, info.elem, info.wrapped}
		for _, field := range info.fields {
			parts = append(parts, field.typeInfo)
		}
		for _, part := range parts {
			if part != nil && (part.traits&^info.traits != 0 || part.widest > info.widest) {
				info.traits, info.widest, changed = info.traits|part.traits, max(info.widest, part.widest), true
			}
		}
	}
	return changed
}

// mayBeNull reports whether JSON may write a value of the type as null.
func (info *typeInfo) mayBeNull() bool {
	switch {
	case info.standard != nil:
		return info.standard.mayBeNull
	case info.custom:
		return reflect.PointerTo(info.Type).Implements(jsonMarshaler)
	}
	return info.kind == reflect.Pointer || info.kind == reflect.Slice || info.kind == reflect.Map || info.kind == reflect.Interface
}

// isCollection reports whether the type is a slice or a map that JSON writes in its usual way.
func (info *typeInfo) isCollection() bool {
	return (info.kind == reflect.Slice || info.kind == reflect.Map) && info.standard == nil && !info.custom
}

// hasTextKeys reports whether a map's keys pass through methods that might make two of them one.
func (info *typeInfo) hasTextKeys() bool {
	return decodesItself(info.key.Type) && (info.key.standard == nil || info.key.standard.check != nil)
}
