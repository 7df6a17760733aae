package shape

import (
	"cmp"
	"errors"
	"fmt"
	"go/types"
	"maps"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// CompleteKey fills in a key from the field that it names in the request, or says
// why that field cannot be a key.
func CompleteKey(key *model.Key, request types.Object) error {
	fields, ok := request.Type().Underlying().(*types.Struct)
	if !ok {
		return fmt.Errorf("%s is not a struct, so it has no field %s; make the request a struct", request.Name(), key.Field)
	}
	subject := request.Name() + "." + key.Field
	obj, index, _ := types.LookupFieldOrMethod(request.Type(), true, request.Pkg(), key.Field)
	field, isField := obj.(*types.Var)
	switch {
	case obj == nil && index != nil:
		return fmt.Errorf("%s is ambiguous, since several embedded structs have it; rename all but one", subject)
	case obj == nil:
		return fmt.Errorf("%s has no field %s%s; give key= the Go name of a string or integer field", request.Name(), key.Field, suggestField(fields, key.Field))
	case !isField:
		return fmt.Errorf("%s is a method; give key= a string or integer field", subject)
	case !field.Exported():
		return fmt.Errorf("%s is unexported, so JSON leaves it out; export it", subject)
	}
	name, err := keyName(fields, index)
	if err == nil {
		err = setKeyType(key, field.Type())
	}
	if err != nil {
		return fmt.Errorf("%s %w", subject, err)
	}
	key.Name = name
	return nil
}

// keyName returns the JSON name of the field that index leads to.
func keyName(t *types.Struct, index []int) (string, error) {
	field, tag := t.Field(index[0]), jsonTag(t, index[0])
	name := tagName(tag)
	switch {
	case tag == "-" && len(index) == 1:
		return "", errors.New(`is tagged json:"-", so the receiver would not get the key; remove the tag, or choose another field`)
	case tag == "-":
		return "", fmt.Errorf(`comes from %s, which is tagged json:"-", so the receiver would not get the key; remove the tag, or choose another field`, field.Name())
	case len(index) == 1:
		return cmp.Or(name, field.Name()), nil
	}
	embedded, ok := field.Type().Underlying().(*types.Struct)
	if !ok {
		return "", fmt.Errorf("comes from the pointer %s, which may be nil; embed it by value", field.Name())
	}
	inner, err := keyName(embedded, index[1:])
	if name != "" {
		inner = name + "." + inner
	}
	return inner, err
}

func setKeyType(key *model.Key, t types.Type) error {
	basic, ok := t.Underlying().(*types.Basic)
	switch {
	case ok && basic.Kind() == types.Invalid:
		return errors.New("has an invalid type; make its declaration compile without generated code")
	case !ok || basic.Info()&(types.IsString|types.IsInteger) == 0:
		return fmt.Errorf("has the type %s, but a key is a string or an integer; choose or add such a field", typeName(t))
	}
	key.Basic = types.Typ[basic.Kind()].Name() // uint8 for byte
	if key.Type, ok = typeExpr(t); !ok {
		return fmt.Errorf("has the type %s, whose type arguments are not all names; declare an alias for it, and give the field that", typeName(t))
	}
	return nil
}

// typeExpr returns t as its field spells it. It reports false if that takes a type literal.
func typeExpr(t types.Type) (expr model.TypeExpr, ok bool) {
	if basic, ok := t.(*types.Basic); ok {
		expr.Name = basic.Name()
		return expr, basic.Kind() != types.UnsafePointer
	}
	named, ok := t.(interface {
		Obj() *types.TypeName
		TypeArgs() *types.TypeList
	})
	if !ok {
		return expr, false
	}
	expr.Name = named.Obj().Name()
	if pkg := named.Obj().Pkg(); pkg != nil {
		expr.PkgPath, expr.PkgName = pkg.Path(), pkg.Name()
	}
	for t := range named.TypeArgs().Types() {
		arg, ok := typeExpr(t)
		if !ok {
			return expr, false
		}
		expr.Args = append(expr.Args, arg)
	}
	return expr, true
}

// suggestField returns a remark with the field that word misspells, or is the JSON name of.
func suggestField(t *types.Struct, word string) string {
	goNames := make(map[string]string) // by Go name and by JSON name
	for queue := []*types.Struct{t}; len(queue) > 0; queue = queue[1:] {
		for i := range queue[0].NumFields() {
			field := queue[0].Field(i)
			if _, seen := goNames[field.Name()]; seen {
				continue
			}
			if inner, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() {
				goNames[field.Name()], queue = "", append(queue, inner)
			} else if field.Exported() {
				goNames[field.Name()], goNames[tagName(jsonTag(queue[0], i))] = field.Name(), field.Name()
			}
		}
	}
	if nearest := diag.Nearest(word, slices.Collect(maps.Keys(goNames))); nearest != "" && goNames[nearest] != "" {
		return " (did you mean " + goNames[nearest] + "?)"
	}
	return ""
}

// tagName returns the name that encoding/json takes from a tag, or "".
func tagName(tag string) string {
	if name, _, _ := strings.Cut(tag, ","); validName(name) {
		return name
	}
	return ""
}
