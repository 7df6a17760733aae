package marshaler

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/types"
	"strconv"
	"strings"
)

func isBuffer(t types.Type) bool {
	name := deref(t).String()
	return name == "bytes.Buffer" || name == "strings.Builder"
}

// buffer returns the variable and the method of a call on a buffer, whose value is its text.
func (r *run) buffer(call *ast.CallExpr) (variable types.Object, method string) {
	if selector, ok := call.Fun.(*ast.SelectorExpr); ok && isBuffer(r.typeOf(selector.X)) {
		return r.object(selector.X), selector.Sel.Name
	}
	return nil, ""
}

var textFunctions = map[string]func(string) string{
	"strings.ToLower":       strings.ToLower,
	"strings.ToUpper":       strings.ToUpper,
	"strconv.Quote":         strconv.Quote,
	"bytes.NewBufferString": strings.Clone,
}

// library evaluates the few functions of the standard library that enumerations use.
func (r *run) library(fn *types.Func, call *ast.CallExpr, args []value) value {
	name, exprs := fn.FullName(), call.Args
	if name == "fmt.Appendf" && len(args) > 0 && args[0] == (none{}) {
		name, exprs, args = "fmt.Sprintf", exprs[1:], args[1:]
	}
	var operands []any
	for i, arg := range args {
		c, ok := arg.(constant.Value)
		if !ok {
			return nil
		}
		operands = append(operands, constant.Val(c))
		if method, _, _ := types.LookupFieldOrMethod(r.typeOf(exprs[i]), false, nil, "String"); method != nil {
			operands[i] = stringer{r, method, c}
		}
	}
	if len(args) == 0 {
		return nil
	}
	text, isText := textOf(args[0])
	switch {
	case textFunctions[name] != nil && isText:
		return constant.MakeString(textFunctions[name](text))
	case name == "strconv.Itoa", name == "strconv.FormatInt" && operands[len(operands)-1] == int64(10):
		return constant.MakeString(fmt.Sprint(operands[0]))
	case name == "fmt.Sprintf" && isText:
		if text = fmt.Sprintf(text, operands[1:]...); !strings.Contains(text, "%!") {
			return constant.MakeString(text)
		}
	}
	return nil
}

// A stringer formats a constant whose type has a String method, as fmt would.
type stringer struct {
	*run
	method types.Object
	value  constant.Value
}

func (s stringer) Format(out fmt.State, verb rune) {
	operand := constant.Val(s.value)
	if verb != 'd' {
		operand = "%!" // which is how fmt marks what it cannot format
		if method, ok := s.method.(*types.Func); ok && s.Func(method) != nil {
			if text, ok := textOf(s.function(s.Func(method), s.value, nil)); ok {
				operand = text
			}
		}
	}
	fmt.Fprintf(out, fmt.FormatString(out, verb), operand)
}
