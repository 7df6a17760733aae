package shape

import (
	"cmp"
	"go/ast"
	"go/types"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// addedNames returns the JSON names that m adds to the ordinary encoding of its type
// T, such as that of a computed field, and whether m is a MarshalJSON that seems to
// write that encoding. There are two idioms: "type plain T", and a struct that repeats
// the fields of T.
func (s *source) addedNames(m method) (added []string, ok bool) {
	owner, isNamed := m.owner().(*types.Named)
	method, _ := s.declaration(m.Func)
	if !isNamed || method.body == nil {
		return nil, false
	}
	decl, _ := s.declaration(owner.Obj())
	own, isStruct := decl.base.(*ast.StructType)
	var plain []string // the types defined from T
	for node := range ast.Preorder(method.body) {
		switch node := node.(type) {
		case *ast.TypeSpec:
			if localName(node.Type) == owner.Obj().Name() {
				plain, ok = append(plain, node.Name.Name), true
			}
		case *ast.StructType:
			written := fieldsOf(node)
			if slices.ContainsFunc(node.Fields.List, func(f *ast.Field) bool { return len(f.Names) == 0 && slices.Contains(plain, localName(f.Type)) }) {
				added = append(added, jsonNames(written, nil)...)
			} else if isStruct && !slices.ContainsFunc(fieldsOf(own), func(f spelledField) bool { return !slices.Contains(written, f) }) {
				added, ok = append(added, jsonNames(written, fieldsOf(own))...), true
			}
		}
	}
	return added, ok
}

// localName returns the name of the type in expr, unless it is another package's.
func localName(expr ast.Expr) string {
	if pkg, name := typeNameIn(expr); pkg == "" && name != nil {
		return name.Name
	}
	return ""
}

// A spelledField is a field as the source has it. An embedded one has no name.
type spelledField struct{ name, typ, tag string }

func fieldsOf(t *ast.StructType) []spelledField {
	var fields []spelledField
	for _, field := range t.Fields.List {
		f := spelledField{typ: types.ExprString(field.Type)}
		if field.Tag != nil {
			f.tag, _ = strconv.Unquote(field.Tag.Value) // the parser has checked it
		}
		if len(field.Names) == 0 {
			fields = append(fields, f)
		}
		for _, name := range field.Names {
			fields = append(fields, spelledField{name.Name, f.typ, f.tag})
		}
	}
	return fields
}

// jsonNames returns the names under which the fields are written, apart from those in except.
func jsonNames(fields, except []spelledField) []string {
	var names []string
	for _, f := range fields {
		tag := reflect.StructTag(f.tag).Get("json")
		if tag != "-" && (f.name == "" || ast.IsExported(f.name)) && !slices.Contains(except, f) {
			name, _, _ := strings.Cut(tag, ",")
			names = append(names, cmp.Or(name, f.name))
		}
	}
	return names
}
