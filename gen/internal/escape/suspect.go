package escape

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"
)

// Suspect reports whether [Find] could have anything to say about the file. It
// goes by names alone, which spares most packages the checking of their bodies.
func Suspect(file *ast.File) bool {
	for node := range ast.Preorder(file) {
		switch fn := node.(type) {
		case *ast.FuncDecl:
			if fn.Body != nil && suspect(fn.Type, fn.Body) {
				return true
			}
		case *ast.FuncLit:
			if suspect(fn.Type, fn.Body) {
				return true
			}
		}
	}
	return false
}

func suspect(signature *ast.FuncType, body *ast.BlockStmt) bool {
	own, transactional := "", false
	for _, param := range signature.Params.List {
		typ := types.ExprString(param.Type)
		if strings.HasSuffix(typ, "Context") && len(param.Names) > 0 {
			own = param.Names[0].Name
		}
		transactional = transactional || strings.HasSuffix(typ, "Stage") || strings.HasSuffix(typ, "Flow") || strings.HasSuffix(typ, "Tx")
	}
	if !transactional {
		return false
	}
	isOwn := func(expr ast.Expr) bool { id, ok := expr.(*ast.Ident); return ok && id.Name == own }
	replaced := false
	for node := range ast.Preorder(body) {
		switch node := node.(type) {
		case *ast.AssignStmt:
			replaced = replaced || slices.ContainsFunc(node.Lhs, isOwn)
		case *ast.ValueSpec:
			replaced = replaced || slices.ContainsFunc(node.Names, func(id *ast.Ident) bool { return isOwn(id) })
		case *ast.CallExpr:
			if len(node.Args) > 1 && namesSend(calleeName(node)) && (replaced || !isOwn(node.Args[0])) {
				return true
			}
		}
	}
	return false
}

func calleeName(call *ast.CallExpr) string {
	switch fun := ast.Unparen(call.Fun).(type) {
	case *ast.Ident:
		return fun.Name
	case *ast.SelectorExpr:
		return fun.Sel.Name
	}
	return ""
}

func namesSend(name string) bool {
	return name == "Send" || name == "Request" || name == "Call" || name == "Publish" ||
		strings.HasPrefix(name, "Resume") || strings.HasPrefix(name, "Cancel")
}
