package hosted

import (
	"go/ast"
	"go/token"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// These bound the search for an id, which is unknown beyond them.
const (
	maxDepth  = 8
	maxValues = 1000
)

// values returns the strings that an expression may stand for, of which there is at least one.
func (t *Tree) values(f *file, expr ast.Expr, depth int) []string {
	var all []string
	if depth < maxDepth {
		all = t.evaluate(f, ast.Unparen(expr), depth)
	}
	if len(all) == 0 || len(all) > maxValues {
		return []string{Unknown}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

var verb = regexp.MustCompile(`%[^a-zA-Z]*[a-zA-Z]`)

func (t *Tree) evaluate(f *file, expr ast.Expr, depth int) (all []string) {
	switch expr := expr.(type) {
	case *ast.BasicLit:
		if text, err := strconv.Unquote(expr.Value); err == nil {
			return []string{text}
		}
	case *ast.BinaryExpr:
		return join(t.values(f, expr.X, depth), t.values(f, expr.Y, depth))
	case *ast.CallExpr:
		if id, ok := expr.Fun.(*ast.Ident); ok && id.Name == "string" && len(expr.Args) == 1 {
			return t.values(f, expr.Args[0], depth)
		}
		if selector, ok := expr.Fun.(*ast.SelectorExpr); ok && selector.Sel.Name == "Sprintf" && len(expr.Args) > 0 {
			return t.formatted(f, expr.Args, depth)
		}
	case *ast.Ident, *ast.SelectorExpr:
		for _, source := range t.sources(f, expr, depth) {
			all = append(all, t.values(source.file, source.expr, depth+1)...)
		}
	}
	return all
}

func join(heads, tails []string) (all []string) {
	for _, head := range heads {
		for _, tail := range tails {
			all = append(all, strings.ReplaceAll(head+tail, Unknown+Unknown, Unknown))
		}
	}
	return all[:min(len(all), maxValues+1)]
}

// formatted returns the results of a Sprintf.
func (t *Tree) formatted(f *file, args []ast.Expr, depth int) []string {
	formats := t.values(f, args[0], depth)
	texts := verb.Split(formats[0], -1)
	if len(formats) != 1 || len(texts) != len(args) {
		return nil
	}
	all := texts[:1]
	for i := 1; i < len(args); i++ {
		all = join(join(all, t.values(f, args[i], depth)), texts[i:i+1])
	}
	return all
}

// A located is an expression and its file.
type located struct {
	file *file
	expr ast.Expr
}

// sources returns the expressions from which a name or a field gets its value.
func (t *Tree) sources(f *file, expr ast.Expr, depth int) (all []located) {
	var name string
	switch expr := expr.(type) {
	case *ast.Ident:
		if decl := declaration(expr); decl != nil {
			return t.declaredWith(f, decl, expr.Name, depth)
		}
		if declaring, decl := f.pkg.lookup(expr.Name); decl != nil {
			return t.declaredWith(declaring, decl, expr.Name, depth)
		}
		name = expr.Name
	case *ast.SelectorExpr:
		name = expr.Sel.Name
		for _, literal := range t.literals(f, expr.X, depth+1) {
			all = append(all, located{literal.file, keyed(literal.expr.(*ast.CompositeLit), name)})
		}
		if all != nil {
			return all
		}
	}
	for _, path := range t.providers(f, expr) {
		if declaring, decl := t.imported(f, path).lookup(name); decl != nil {
			return t.declaredWith(declaring, decl, name, depth)
		}
	}
	return nil
}

// keyed returns the value of the named field in a struct's literal, or nil.
func keyed(literal *ast.CompositeLit, name string) ast.Expr {
	for _, element := range literal.Elts {
		if pair, ok := element.(*ast.KeyValueExpr); ok {
			if key, ok := pair.Key.(*ast.Ident); ok && key.Name == name {
				return pair.Value
			}
		}
	}
	return nil
}

// literals returns the composite literals that an expression may stand for.
func (t *Tree) literals(f *file, expr ast.Expr, depth int) (all []located) {
	if literal, ok := expr.(*ast.CompositeLit); ok {
		return []located{{f, literal}}
	}
	if id, ok := expr.(*ast.Ident); ok && depth < maxDepth {
		for _, source := range t.sources(f, id, depth) {
			all = append(all, t.literals(source.file, source.expr, depth+1)...)
		}
	}
	return all
}

// declaredWith returns what a constant, a variable or a parameter is given.
func (t *Tree) declaredWith(f *file, decl ast.Node, name string, depth int) (all []located) {
	named := func(expr ast.Expr) bool {
		id, ok := expr.(*ast.Ident)
		return ok && id.Name == name
	}
	switch decl := decl.(type) {
	case *ast.Field:
		return arguments(f, decl, name)
	case *ast.ValueSpec:
		if i := slices.IndexFunc(decl.Names, func(id *ast.Ident) bool { return named(id) }); len(decl.Values) == len(decl.Names) {
			all = append(all, located{f, decl.Values[i]})
		}
	case *ast.AssignStmt:
		if loop, ok := decl.Rhs[0].(*ast.UnaryExpr); ok && loop.Op == token.RANGE {
			return t.elements(f, loop.X, named(decl.Lhs[0]), depth)
		}
	}
	for node := range ast.Preorder(f.File) {
		assign, ok := node.(*ast.AssignStmt)
		if !ok {
			continue
		}
		if i := slices.IndexFunc(assign.Lhs, named); i >= 0 && declaration(assign.Lhs[i].(*ast.Ident)) == decl {
			if len(assign.Lhs) != len(assign.Rhs) || assign.Tok == token.ADD_ASSIGN {
				return nil
			}
			all = append(all, located{f, assign.Rhs[i]})
		}
	}
	return all
}

// elements returns the keys or the values that a loop ranges over.
func (t *Tree) elements(f *file, over ast.Expr, keys bool, depth int) (all []located) {
	for _, literal := range t.literals(f, over, depth+1) {
		for _, element := range literal.expr.(*ast.CompositeLit).Elts {
			switch pair, ok := element.(*ast.KeyValueExpr); {
			case ok && keys:
				element = pair.Key
			case ok:
				element = pair.Value
			case keys:
				return nil
			}
			all = append(all, located{literal.file, element})
		}
	}
	return all
}

// arguments returns what the package passes for a parameter of one of its functions or methods.
func arguments(f *file, param *ast.Field, name string) (all []located) {
	for _, decl := range f.Decls {
		fn, ok := decl.(*ast.FuncDecl)
		if !ok || !slices.Contains(fn.Type.Params.List, param) {
			continue
		}
		var names []string
		for _, field := range fn.Type.Params.List {
			for _, id := range field.Names {
				names = append(names, id.Name)
			}
		}
		index := slices.Index(names, name)
		for _, caller := range f.pkg.files {
			for node := range ast.Preorder(caller.File) {
				if call, ok := node.(*ast.CallExpr); ok && index < len(call.Args) && calls(call, fn) {
					all = append(all, located{caller, call.Args[index]})
				}
			}
		}
	}
	return all
}

func calls(call *ast.CallExpr, fn *ast.FuncDecl) bool {
	switch callee := call.Fun.(type) {
	case *ast.Ident:
		return fn.Recv == nil && callee.Name == fn.Name.Name
	case *ast.SelectorExpr:
		return fn.Recv != nil && callee.Sel.Name == fn.Name.Name
	}
	return false
}
