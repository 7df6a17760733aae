package jsonvalue

import (
	"reflect"
	"time"
)

// normalize replaces the empty values in v that JSON would change with their equals that
// it keeps: a nil slice or map behind a pointer becomes an empty one, and the zero time
// leaves its zone. It copies whatever v refers to, since that is the application's.
// inCustom is set beneath a custom marshaler, where a reference may lead anywhere.
func normalize(v reflect.Value, info *typeInfo, inCustom bool) {
	inCustom = inCustom || info.custom
	switch {
	case info.traits&mayChange == 0:
	case info.standard != nil:
		if v.CanSet() && info.Type == reflect.TypeFor[time.Time]() && v.Interface().(time.Time).IsZero() {
			v.SetZero()
		}
	case info.kind == reflect.Struct:
		for i := range info.fields {
			field := &info.fields[i]
			if value, ok := ownField(v, field.index); ok && field.name != "" && !field.omits(value) {
				normalize(value, field.typeInfo, inCustom)
			}
		}
	case info.kind == reflect.Array:
		for i := range v.Len() {
			normalize(v.Index(i), info.elem, inCustom)
		}
	case !inCustom && v.CanSet() && !v.IsZero():
		normalizeBehind(v, info)
	}
}

func normalizeBehind(v reflect.Value, info *typeInfo) {
	switch info.kind {
	case reflect.Pointer:
		v.Set(copyOf(v.Elem()).Addr())
		switch target := v.Elem(); {
		case !info.elem.isCollection() || !target.IsNil():
			normalize(target, info.elem, false)
		case info.elem.kind == reflect.Map:
			target.Set(reflect.MakeMap(target.Type()))
		default:
			target.Set(reflect.MakeSlice(target.Type(), 0, 0))
		}
	case reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(info.Type, 0, v.Len()), v))
		for i := range v.Len() {
			normalize(v.Index(i), info.elem, false)
		}
	case reflect.Map:
		entries := reflect.MakeMapWithSize(info.Type, v.Len())
		for key, element := range v.Seq2() {
			element = copyOf(element)
			normalize(element, info.elem, false)
			entries.SetMapIndex(key, element)
		}
		v.Set(entries)
	}
}

// ownField returns a field of v, after copying the embedded structs that it is behind.
func ownField(v reflect.Value, index []int) (_ reflect.Value, ok bool) {
	for _, i := range index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() || !v.CanSet() {
				return v, false
			}
			v.Set(copyOf(v.Elem()).Addr())
			v = v.Elem()
		}
		v = v.Field(i)
	}
	return v, true
}

func copyOf(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}
