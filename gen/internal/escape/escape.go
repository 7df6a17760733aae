// Package escape finds sends that miss the transaction around them, because
// their context is not that of the stage or of Transact.
package escape

import (
	"go/ast"
	"go/types"
	"path"
	"slices"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/model"
	"github.com/matsgen/matsgen/gen/internal/usage"
)

// Find returns a warning for each such send in a completely checked package.
// It looks at one function at a time, and gives any doubt to the code.
func Find(pkg *packages.Package) diag.List {
	f := &finder{pkg: pkg, info: pkg.TypesInfo}
	for _, file := range pkg.Syntax {
		f.outside(file)
	}
	return f.warnings
}

type finder struct {
	pkg      *packages.Package
	info     *types.Info
	warnings diag.List
}

// outside visits code that is not known to run in a transaction.
func (f *finder) outside(node ast.Node) {
	ast.Inspect(node, func(node ast.Node) bool {
		signature, body := usage.Function(f.info, node)
		if body == nil {
			return true
		}
		params := slices.Collect(signature.Params().Variables())
		if !slices.ContainsFunc(params, isContext) || !slices.ContainsFunc(params, holdsTransaction) {
			return true
		}
		t := transaction{finder: f, body: body, carries: make(map[types.Object]bool)}
		for _, param := range params {
			t.carries[param] = isContext(param)
		}
		ast.Inspect(body, t.visit)
		return false
	})
}

// A transaction follows the context through the body of one function.
type transaction struct {
	*finder
	body    *ast.BlockStmt
	carries map[types.Object]bool // whether a variable may hold the context, so far
}

func (t transaction) visit(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.AssignStmt:
		for i, target := range node.Lhs {
			t.assign(target, node.Rhs[min(i, len(node.Rhs)-1)])
		}
	case *ast.ValueSpec:
		for i, target := range node.Names {
			if len(node.Values) > 0 {
				t.assign(target, node.Values[min(i, len(node.Values)-1)])
			}
		}
	case *ast.CallExpr:
		args := node.Args
		if fun, ok := ast.Unparen(node.Fun).(*ast.SelectorExpr); ok && t.info.Types[fun.X].IsType() && len(args) > 0 {
			args = args[1:] // the receiver of a method expression
		}
		switch callee := typeutil.Callee(t.info, node); {
		case usage.IsRuntime(callee, "AfterCommit"):
			t.outside(node)
			return false
		case t.isSend(callee) && len(args) > 0 && !t.derived(args[0]) && !slices.ContainsFunc(args, t.isInTx):
			t.warnings.Addf(t.pkg.Fset.Position(args[0].Pos()),
				"%s escapes the transaction, since %s does not come from this function's context: it happens even after a rollback, and again on a retry; pass that context, or send from AfterCommit",
				callee.Name(), types.ExprString(args[0]))
		}
	}
	return true
}

func (t transaction) assign(target, value ast.Expr) {
	derived := t.derived(value)
	if id, ok := target.(*ast.Ident); ok {
		if v := t.info.ObjectOf(id); v != nil {
			t.carries[v] = derived
		}
	} else if derived { // it goes into a field or an element
		for _, v := range t.variables(target) {
			t.carries[v] = true
		}
	}
}

// derived reports whether the value may come from the transaction's context.
func (t transaction) derived(value ast.Expr) bool {
	if call, ok := ast.Unparen(value).(*ast.CallExpr); ok {
		// Only the parent counts in context.WithValue(parent, key, ctx.Value(key)).
		parents := slices.DeleteFunc(slices.Clone(call.Args), func(arg ast.Expr) bool { return !isContextType(t.info.TypeOf(arg)) })
		if len(parents) > 0 {
			return slices.ContainsFunc(parents, t.derived)
		}
	}
	return slices.ContainsFunc(t.variables(value), func(v *types.Var) bool {
		carries, known := t.carries[v]
		return carries || !known && t.body.Pos() <= v.Pos() && v.Pos() < t.body.End()
	})
}

func (f *finder) variables(expr ast.Expr) []*types.Var {
	var all []*types.Var
	for node := range ast.Preorder(expr) {
		if id, ok := node.(*ast.Ident); ok {
			if v, ok := f.info.Uses[id].(*types.Var); ok && !v.IsField() {
				all = append(all, v)
			}
		}
	}
	return all
}

func (f *finder) isSend(callee types.Object) bool {
	fn, ok := callee.(*types.Func)
	if !ok || !namesSend(fn.Name()) {
		return false
	}
	// CancelWithState, of an endpoint named Cancel, takes no context and sends nothing.
	if params := fn.Signature().Params(); params.Len() == 0 || !isContext(params.At(0)) {
		return false
	}
	// A generated method is an outcome, even if its stage is named Send.
	return usage.IsRuntime(fn, fn.Name()) || usage.IsGenerated(f.pkg.Fset, fn) && fn.Signature().Recv() == nil
}

// isInTx reports whether the argument names a transaction of the caller's choice.
func (f *finder) isInTx(arg ast.Expr) bool {
	call, ok := arg.(*ast.CallExpr)
	if !ok {
		return false
	}
	callee, ok := typeutil.Callee(f.info, call).(*types.Func)
	return ok && (usage.IsRuntime(callee, "InTx") || callee.FullName() == path.Dir(model.RuntimePath)+"/postgres.InTx")
}

func isContext(v *types.Var) bool { return isContextType(v.Type()) }

func isContextType(t types.Type) bool {
	return t != nil && types.Unalias(t).String() == "context.Context"
}

// holdsTransaction reports whether the parameter is a Tx, a Stage or a flow, which embeds one.
func holdsTransaction(v *types.Var) bool {
	method, _, _ := types.LookupFieldOrMethod(v.Type(), true, nil, "Tx")
	return usage.IsRuntime(usage.TypeName(v.Type()), "Tx") || usage.IsRuntime(method, "Tx")
}
