package shape

import (
	"go/ast"
	"go/types"
	"slices"
)

// adornsOrdinary reports whether m is a MarshalJSON that seems to write the
// ordinary encoding of its type T, and something more such as a computed field.
// That needs no method to decode it. There are two idioms: "type plain T", and a
// struct that repeats the fields of T.
func (s *source) adornsOrdinary(m method) bool {
	owner, ok := m.owner().(*types.Named)
	method, _ := s.declaration(m.Func)
	if !ok || method.body == nil {
		return false
	}
	decl, _ := s.declaration(owner.Obj())
	own, isStruct := decl.base.(*ast.StructType)
	for node := range ast.Preorder(method.body) {
		switch node := node.(type) {
		case *ast.TypeSpec:
			if pkg, name := typeNameIn(node.Type); pkg == "" && name != nil && name.Name == owner.Obj().Name() {
				return true
			}
		case *ast.StructType:
			written := spellFields(node)
			if isStruct && !slices.ContainsFunc(spellFields(own), func(field string) bool { return !slices.Contains(written, field) }) {
				return true
			}
		}
	}
	return false
}

func spellFields(t *ast.StructType) []string {
	var fields []string
	for _, field := range t.Fields.List {
		text := types.ExprString(field.Type)
		if field.Tag != nil {
			text += " " + field.Tag.Value
		}
		if len(field.Names) == 0 {
			fields = append(fields, text)
		}
		for _, name := range field.Names {
			fields = append(fields, name.Name+" "+text)
		}
	}
	return fields
}
