package usage

import (
	"go/ast"
	"go/token"
	"go/types"
	"path/filepath"

	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/internal/model"
)

// IsRuntime reports whether obj is the runtime's function, method or type of that name.
func IsRuntime(obj types.Object, name string) bool {
	return obj != nil && obj.Pkg() != nil && obj.Pkg().Path() == model.RuntimePath && obj.Name() == name
}

// IsGenerated reports whether obj is declared in a generated file.
func IsGenerated(fset *token.FileSet, obj types.Object) bool {
	return obj != nil && filepath.Base(fset.Position(obj.Pos()).Filename) == load.OutputName
}

// TypeName returns the declaration of the defined type that t is or points to, or nil.
func TypeName(t types.Type) types.Object {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	if named, ok := types.Unalias(t).(*types.Named); ok {
		return named.Obj()
	}
	return nil
}

// Function returns the signature and body of a function's declaration or
// literal. For any other node, both are nil.
func Function(info *types.Info, node ast.Node) (*types.Signature, *ast.BlockStmt) {
	switch node := node.(type) {
	case *ast.FuncDecl:
		if fn, ok := info.Defs[node.Name].(*types.Func); ok {
			return fn.Signature(), node.Body
		}
	case *ast.FuncLit:
		if signature, ok := info.TypeOf(node).(*types.Signature); ok {
			return signature, node.Body
		}
	}
	return nil, nil
}
