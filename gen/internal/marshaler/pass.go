package marshaler

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// A Pass is the one place where a marshaler hands a value to JSON, or to another marshaler.
type Pass struct {
	// Type is that of the value, without pointers.
	Type types.Type

	code  *Code
	fn    *Func
	value ast.Expr
}

func (c *Code) pass(fn *Func, value ast.Expr) *Pass {
	t := deref(c.typeOf(value))
	parts := []types.Type{t}
	switch t := t.Underlying().(type) {
	case *types.Struct:
		for _, m := range Members(t) {
			parts = append(parts, m.Type())
		}
	case interface{ Elem() types.Type }:
		parts = append(parts, t.Elem())
	}
	if slices.ContainsFunc(parts, isDynamic) || t == types.Typ[types.Invalid] {
		return nil
	}
	return &Pass{t, c, fn, value}
}

// isDynamic reports whether t says nothing of what its values are written as.
func isDynamic(t types.Type) bool {
	_, isParam := t.(*types.TypeParam)
	return !isParam && types.IsInterface(t)
}

// Writes returns the value whose encoding a MarshalJSON or MarshalText returns, or
// nil if it may return anything else than that, an empty value or an error.
func (c *Code) Writes(fn *Func) *Pass {
	var values []ast.Expr
	understood := true
	ast.Inspect(fn.body, func(node ast.Node) bool {
		if ret, ok := node.(*ast.ReturnStmt); ok {
			if value, ok := c.returned(fn, ret); !ok {
				understood = false
			} else if value != nil && !c.isEmpty(value) {
				values = append(values, value)
			}
		}
		_, isLiteral := node.(*ast.FuncLit)
		return !isLiteral
	})
	if !understood || len(values) != 1 {
		return nil
	}
	return c.pass(fn, values[0])
}

func (c *Code) isEmpty(value ast.Expr) bool {
	literal, ok := value.(*ast.CompositeLit)
	return c.info.Types[value].IsNil() || ok && len(literal.Elts) == 0
}

// returned returns the value that ret encodes, which is nil for empty JSON and errors.
func (c *Code) returned(fn *Func, ret *ast.ReturnStmt) (value ast.Expr, ok bool) {
	if len(ret.Results) == 0 {
		return nil, false
	}
	result := ret.Results[0]
	text, _ := textOf(c.newRun().expr(result, nil))
	if c.info.Types[result].IsNil() || slices.Contains([]string{"null", "[]", "{}"}, text) && fn.Name() == "MarshalJSON" {
		return nil, true
	}
	if text := c.converted(result); text != nil && fn.Name() == "MarshalText" {
		basic, isBasic := c.typeOf(text).(*types.Basic)
		return text, isBasic && basic.Kind() == types.String
	}
	if v := c.object(result); v != nil && c.mentions(fn.body, v) == 2 { // where it is set, and here
		for node := range ast.Preorder(fn.body) {
			if assign, ok := node.(*ast.AssignStmt); ok && c.object(assign.Lhs[0]) == v {
				result = assign.Rhs[0]
			}
		}
	}
	call, ok := ast.Unparen(result).(*ast.CallExpr)
	if !ok {
		return nil, false
	}
	if c.isJSON(call, "Marshal") && len(call.Args) == 1 && fn.Name() == "MarshalJSON" {
		return call.Args[0], true
	}
	value = c.delegate(fn, call)
	return value, value != nil
}

// Reads returns the value into which an UnmarshalJSON or UnmarshalText decodes its
// input, or nil unless there is exactly one.
func (c *Code) Reads(fn *Func) *Pass {
	data := fn.Signature().Params().At(0)
	var targets []ast.Expr
	for node := range ast.Preorder(fn.body) {
		switch call, ok := node.(*ast.CallExpr); {
		case !ok:
		case c.isJSON(call, "Unmarshal") && len(call.Args) == 2 && c.object(call.Args[0]) == data:
			targets = append(targets, call.Args[1])
		case c.isJSON(call, "Decode") && len(call.Args) == 1:
			targets = append(targets, call.Args[0])
		case c.delegate(fn, call) != nil && len(call.Args) == 1 && c.object(call.Args[0]) == data:
			targets = append(targets, c.delegate(fn, call))
		case fn.Name() == "UnmarshalText" && c.object(c.converted(call)) == data && len(targets) == 0:
			targets = append(targets, call)
		}
	}
	if len(targets) != 1 {
		return nil
	}
	return c.pass(fn, targets[0])
}

// isJSON reports whether call is of the named function in a package for JSON.
// Those that stand in for encoding/json keep its names.
func (c *Code) isJSON(call *ast.CallExpr, name string) bool {
	fn := c.callee(call)
	return fn != nil && fn.Name() == name && strings.Contains(fn.Pkg().Path(), "json")
}

// delegate returns x if call is of x's method with the same name as fn, or else nil.
func (c *Code) delegate(fn *Func, call *ast.CallExpr) ast.Expr {
	if selector, ok := call.Fun.(*ast.SelectorExpr); ok && selector.Sel.Name == fn.Name() && c.info.Selections[selector] != nil {
		return selector.X
	}
	return nil
}

func (c *Code) mentions(within ast.Node, obj types.Object) (count int) {
	for node := range ast.Preorder(within) {
		if id, ok := node.(*ast.Ident); ok && c.info.ObjectOf(id) == obj {
			count++
		}
	}
	return count
}

// Verbatim reports whether the value is the receiver, or a part of it as it is.
func (p *Pass) Verbatim() bool {
	for node := range ast.Preorder(p.fn.body) {
		if assign, ok := node.(*ast.AssignStmt); ok && p.code.isPartOfParam(assign.Lhs[0]) && !p.code.isEmpty(assign.Rhs[0]) {
			return false
		}
		if step, ok := node.(*ast.IncDecStmt); ok && p.code.isPartOfParam(step.X) {
			return false
		}
	}
	return p.code.isPartOfParam(p.value)
}

// Unconverted returns the type that the value had before any conversion.
func (p *Pass) Unconverted() types.Type { return p.code.unconverted(p.value) }

func (c *Code) unconverted(expr ast.Expr) types.Type {
	if operand := c.converted(expr); operand != nil {
		return c.unconverted(operand)
	}
	return c.typeOf(expr)
}

// isPartOfParam reports whether expr only selects from a parameter or the receiver.
func (c *Code) isPartOfParam(expr ast.Expr) bool {
	switch expr := ast.Unparen(expr).(type) {
	case *ast.Ident:
		v, ok := c.info.Uses[expr].(*types.Var)
		return ok && (v.Kind() == types.RecvVar || v.Kind() == types.ParamVar)
	case *ast.SelectorExpr:
		return c.isPartOfParam(expr.X)
	case *ast.StarExpr:
		return c.isPartOfParam(expr.X)
	case *ast.UnaryExpr:
		return expr.Op == token.AND && c.isPartOfParam(expr.X)
	case *ast.IndexExpr:
		return c.info.Types[expr.Index].Value != nil && c.isPartOfParam(expr.X)
	case *ast.CallExpr:
		return c.isPartOfParam(c.converted(expr))
	}
	return false
}
