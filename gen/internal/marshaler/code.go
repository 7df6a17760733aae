// Package marshaler reads the code of types that marshal themselves. It finds the
// value that a method only passes on, works out what one writes for a constant,
// and hashes the rest, so that a change can at least be noticed.
package marshaler

import (
	"go/ast"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/types/typeutil"
)

// Code type-checks the bodies of functions, each when it is first needed.
type Code struct {
	source func(path string) *packages.Package
	owns   func(types.Object) bool

	info    *types.Info
	indexed map[*packages.Package]bool
	syntax  map[token.Pos]ast.Node // a function's declaration or a variable's value, by the position of the name
	checked map[ast.Node]bool
}

// New returns a reader of the packages that source gives, which is nil for those
// that are not to be read. Beyond a marshaler's own package, a digest follows only
// what owns accepts.
func New(source func(path string) *packages.Package, owns func(types.Object) bool) *Code {
	return &Code{
		source: source,
		owns:   owns,
		info: &types.Info{
			Types:      make(map[ast.Expr]types.TypeAndValue),
			Defs:       make(map[*ast.Ident]types.Object),
			Uses:       make(map[*ast.Ident]types.Object),
			Selections: make(map[*ast.SelectorExpr]*types.Selection),
		},
		indexed: make(map[*packages.Package]bool),
		syntax:  make(map[token.Pos]ast.Node),
		checked: make(map[ast.Node]bool),
	}
}

// A Func is a function or a method whose body has been type-checked.
type Func struct {
	*types.Func
	body *ast.BlockStmt
}

// Func returns fn with its body, or nil if there is none to read.
func (c *Code) Func(fn *types.Func) *Func {
	obj, pkg := c.declared(fn)
	fn, _ = obj.(*types.Func)
	if fn == nil {
		return nil
	}
	decl, _ := c.syntax[fn.Pos()].(*ast.FuncDecl)
	if decl == nil || decl.Body == nil {
		return nil
	}
	// As a literal within its own signature, the body sees the parameters.
	c.check(pkg, decl, decl.Name.Pos(), &ast.FuncLit{
		Type: &ast.FuncType{Func: decl.Body.Lbrace, Params: new(ast.FieldList), Results: decl.Type.Results},
		Body: decl.Body,
	})
	return &Func{fn, decl.Body}
}

// initializer returns the value that a package's variable is declared with, or nil.
func (c *Code) initializer(v *types.Var) ast.Expr {
	obj, pkg := c.declared(v)
	if obj == nil {
		return nil
	}
	value, _ := c.syntax[obj.Pos()].(ast.Expr)
	if value != nil {
		c.check(pkg, value, value.Pos(), value)
	}
	return value
}

func (c *Code) check(pkg *packages.Package, node ast.Node, scope token.Pos, expr ast.Expr) {
	if !c.checked[node] {
		c.checked[node] = true
		// The compiler reports any error. What follows one is read as plain syntax.
		_ = types.CheckExpr(pkg.Fset, pkg.Types, scope, expr, c.info)
	}
}

// declared returns a package-level object or a method as its source declares it,
// even if obj comes from export data. Both results are nil if it cannot.
func (c *Code) declared(obj types.Object) (types.Object, *packages.Package) {
	if obj.Pkg() == nil {
		return nil, nil
	}
	pkg := c.source(obj.Pkg().Path())
	if pkg == nil {
		return nil, nil
	}
	c.index(pkg)
	fn, _ := obj.(*types.Func)
	if fn == nil || fn.Signature().Recv() == nil {
		return pkg.Types.Scope().Lookup(obj.Name()), pkg
	}
	if receiver, ok := deref(fn.Signature().Recv().Type()).(*types.Named); ok {
		if owner := pkg.Types.Scope().Lookup(receiver.Obj().Name()); owner != nil {
			if method, _, _ := types.LookupFieldOrMethod(owner.Type(), true, pkg.Types, fn.Name()); method != nil {
				return method, pkg
			}
		}
	}
	return nil, nil
}

func (c *Code) index(pkg *packages.Package) {
	if c.indexed[pkg] {
		return
	}
	c.indexed[pkg] = true
	for _, file := range pkg.Syntax {
		for _, decl := range file.Decls {
			switch decl := decl.(type) {
			case *ast.FuncDecl:
				c.syntax[decl.Name.Pos()] = decl
			case *ast.GenDecl:
				for _, spec := range decl.Specs {
					if spec, ok := spec.(*ast.ValueSpec); ok && len(spec.Values) == len(spec.Names) {
						for i, name := range spec.Names {
							c.syntax[name.Pos()] = spec.Values[i]
						}
					}
				}
			}
		}
	}
}

// callee returns the declared function that call calls, or nil.
func (c *Code) callee(call *ast.CallExpr) *types.Func {
	fn, _ := typeutil.Callee(c.info, call).(*types.Func)
	if fn == nil || fn.Pkg() == nil {
		return nil
	}
	return fn
}

// converted returns the operand of a conversion, or nil if expr is none.
func (c *Code) converted(expr ast.Expr) ast.Expr {
	if call, ok := ast.Unparen(expr).(*ast.CallExpr); ok && len(call.Args) == 1 && c.info.Types[call.Fun].IsType() {
		return call.Args[0]
	}
	return nil
}

// object returns what expr names, or nil if it is no identifier.
func (c *Code) object(expr ast.Expr) types.Object {
	if id, ok := ast.Unparen(expr).(*ast.Ident); ok {
		return c.info.ObjectOf(id)
	}
	return nil
}

// typeOf is never nil.
func (c *Code) typeOf(expr ast.Expr) types.Type {
	if t := c.info.TypeOf(expr); t != nil {
		return t
	}
	return types.Typ[types.Invalid]
}

func isPackageLevel(obj types.Object) bool {
	return obj.Pkg() != nil && obj.Parent() == obj.Pkg().Scope()
}

func makesError(fn *types.Func) bool {
	return fn != nil && (fn.FullName() == "fmt.Errorf" || fn.FullName() == "errors.New")
}

func deref(t types.Type) types.Type {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		return deref(pointer.Elem())
	}
	return types.Unalias(t)
}
