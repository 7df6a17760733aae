package marshaler

import (
	"cmp"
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
