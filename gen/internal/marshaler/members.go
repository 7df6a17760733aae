package marshaler

import (
	"cmp"
	"go/ast"
	"go/types"
	"reflect"
	"slices"
	"strings"
)

// A Member is a field that encoding/json writes.
type Member struct {
	*types.Var
	JSONName string
	Options  []string
}

// Members returns the fields that are written for a struct, promoted ones included.
// Of those with one name the shallowest counts, which marshalers use to replace a field.
func Members(t *types.Struct) []Member {
	var members []Member
	taken, entered := make(map[string]bool), map[*types.Struct]bool{t: true}
	for queue := []*types.Struct{t}; len(queue) > 0; queue = queue[1:] {
		for i := range queue[0].NumFields() {
			v, tag := queue[0].Field(i), reflect.StructTag(queue[0].Tag(i)).Get("json")
			name, options, _ := strings.Cut(tag, ",")
			inner, isStruct := deref(v.Type()).Underlying().(*types.Struct)
			switch embedsStruct := v.Embedded() && isStruct; {
			case tag == "-", !v.Exported() && !embedsStruct:
			case embedsStruct && name == "":
				if !entered[inner] {
					entered[inner], queue = true, append(queue, inner)
				}
			case !taken[cmp.Or(name, v.Name())]:
				name = cmp.Or(name, v.Name())
				taken[name], members = true, append(members, Member{v, name, strings.Split(options, ",")})
			}
		}
	}
	return members
}

// Has reports whether the field's tag has an option.
func (m Member) Has(option string) bool { return slices.Contains(m.Options, option) }

// IgnoresFields reports whether a method of a struct looks at only some of the
// fields that are written, as an IsZero does that holds for more than the zero value.
func (c *Code) IgnoresFields(fn *Func) bool {
	receiver := fn.Signature().Recv()
	t, ok := deref(receiver.Type()).Underlying().(*types.Struct)
	if !ok {
		return false
	}
	selected, selections := make(map[string]bool), 0
	for node := range ast.Preorder(fn.body) {
		if selector, ok := node.(*ast.SelectorExpr); ok && c.object(selector.X) == receiver {
			selected[selector.Sel.Name] = true
			selections++
		}
	}
	usedWhole := c.mentions(fn.body, receiver) > selections
	return !usedWhole && slices.ContainsFunc(Members(t), func(m Member) bool { return !selected[m.Name()] })
}
