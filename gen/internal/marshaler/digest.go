package marshaler

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"hash"
	"maps"
	"slices"
	"strings"
)

// A digest hashes code, and the functions and variables that it leads to. Names,
// comments, layout and the texts of errors make no difference.
//
// Locks hold the result, so a change to what is hashed is a change of their format.
type digest struct {
	*Code
	pkg     *types.Package
	hash    hash.Hash
	numbers map[types.Object]int // in the order of first mention
	queue   []types.Object       // the declarations yet to be hashed
	fields  []fieldUse
	entered map[string]bool // the named types being described
	// compared are values whose types have shapes, and are compared by those.
	compared []ast.Expr
}

// A fieldUse is the mention of a struct's field.
type fieldUse struct {
	owner string // the names of the struct's fields
	index int
}

func (c *Code) newDigest(fn *Func) *digest {
	return &digest{Code: c, pkg: fn.Pkg(), hash: sha256.New(), numbers: make(map[types.Object]int), entered: make(map[string]bool)}
}

// Digest returns a hash of what the functions do. It leaves out the types of the passes.
func (c *Code) Digest(fns []*Func, passes ...*Pass) string {
	d := c.newDigest(fns[0])
	for _, p := range passes {
		d.compared = append(d.compared, p.value)
	}
	for _, fn := range fns {
		d.object(fn.Func)
	}
	return d.sum()
}

func (d *digest) write(words ...any) { fmt.Fprintln(d.hash, words...) }

func (d *digest) sum() string {
	for ; len(d.queue) > 0; d.queue = d.queue[1:] {
		d.declaration(d.queue[0])
	}
	// A field goes by its rank among the mentioned ones of its struct, which neither
	// a new name nor a new neighbour changes.
	mentioned := make(map[string]map[int]bool)
	for _, use := range d.fields {
		if mentioned[use.owner] == nil {
			mentioned[use.owner] = make(map[int]bool)
		}
		mentioned[use.owner][use.index] = true
	}
	for _, use := range d.fields {
		d.write(slices.Index(slices.Sorted(maps.Keys(mentioned[use.owner])), use.index))
	}
	return fmt.Sprintf("%.6x", d.hash.Sum(nil))
}

func (d *digest) declaration(obj types.Object) {
	switch obj := obj.(type) {
	case *types.Func:
		if fn := d.Func(obj); fn != nil {
			for param := range fn.Signature().Params().Variables() {
				d.object(param)
			}
			d.node(fn.body)
			for node := range ast.Preorder(fn.body) {
				if ret, ok := node.(*ast.ReturnStmt); ok && len(ret.Results) > 0 && hasAny(fn.Signature().Results()) {
					d.typ(d.typeOf(ret.Results[0]), true)
				}
			}
		}
	case *types.Var:
		if value := d.initializer(obj); value != nil {
			d.node(value)
		}
	}
}

// computation hashes an expression, and the statements of fn that set its variables.
func (d *digest) computation(fn *Func, value ast.Expr) {
	d.node(value)
	for hashed, more := make(map[ast.Stmt]bool), true; more; {
		more = false
		for _, stmt := range fn.body.List {
			if !hashed[stmt] && stmt.End() <= value.Pos() && d.setsMentioned(stmt) {
				hashed[stmt], more = true, true
				d.node(stmt)
			}
		}
	}
}

// setsMentioned reports whether stmt declares or assigns a local variable that has been hashed.
func (d *digest) setsMentioned(stmt ast.Stmt) bool {
	for node := range ast.Preorder(stmt) {
		var targets []ast.Expr
		switch node := node.(type) {
		case *ast.AssignStmt:
			targets = node.Lhs
		case *ast.ValueSpec:
			for _, name := range node.Names {
				targets = append(targets, name)
			}
		}
		for _, target := range targets {
			if index, ok := target.(*ast.IndexExpr); ok {
				target = index.X
			}
			if v, ok := d.Code.object(target).(*types.Var); ok && v.Kind() == types.LocalVar && d.numbers[v] > 0 {
				return true
			}
		}
	}
	return false
}

func (d *digest) node(root ast.Node) {
	ast.Inspect(root, func(node ast.Node) bool {
		if expr, ok := node.(ast.Expr); ok && d.expr(expr) {
			return false
		}
		switch node := node.(type) {
		case *ast.CommentGroup:
			return false
		case *ast.DeclStmt:
			if decl, ok := node.Decl.(*ast.GenDecl); ok && decl.Tok != token.VAR {
				return false // constants and types are hashed where they are used
			}
		case *ast.BinaryExpr:
			d.write(node.Op)
		case *ast.UnaryExpr:
			d.write(node.Op)
		case *ast.AssignStmt:
			d.write(node.Tok)
			if len(node.Lhs) == 1 && isDynamic(d.typeOf(node.Lhs[0])) {
				d.typ(d.typeOf(node.Rhs[0]), true)
			}
		case *ast.ValueSpec:
			if len(node.Values) == 1 && isDynamic(d.typeOf(node.Names[0])) {
				d.typ(d.typeOf(node.Values[0]), true)
			}
		case *ast.IncDecStmt:
			d.write(node.Tok)
		case *ast.BranchStmt:
			d.write(node.Tok)
		case *ast.SliceExpr:
			d.write(node.Low == nil)
		case *ast.BasicLit:
			d.write(node.Value)
		}
		fmt.Fprintf(d.hash, "%T\n", node) // it is nil after a node's children
		return true
	})
}

// expr hashes what the type checker knows of an expression, and reports whether that is all of it.
func (d *digest) expr(expr ast.Expr) (done bool) {
	if tv := d.info.Types[expr]; tv.Value != nil {
		d.write(tv.Value.ExactString())
		return true
	} else if tv.IsType() {
		d.typ(tv.Type, false)
		return true
	}
	switch expr := expr.(type) {
	case *ast.ParenExpr:
		d.node(expr.X)
		return true
	case *ast.Ident:
		if obj := d.info.ObjectOf(expr); obj != nil {
			d.object(obj)
		} else {
			d.write(expr.Name)
		}
		return true
	case *ast.SelectorExpr:
		if _, ok := d.Code.object(expr.X).(*types.PkgName); ok {
			return d.expr(expr.Sel)
		}
		if selection := d.info.Selections[expr]; selection != nil && selection.Kind() == types.FieldVal {
			d.field(selection.Recv(), expr.Sel.Name)
		}
	case *ast.CompositeLit:
		container, _ := d.typeOf(expr).Underlying().(interface{ Elem() types.Type })
		fields, _ := d.typeOf(expr).Underlying().(*types.Struct)
		dynamic := container != nil && isDynamic(container.Elem()) ||
			fields != nil && slices.ContainsFunc(Members(fields), func(m Member) bool { return isDynamic(m.Type()) })
		for _, element := range expr.Elts {
			if pair, ok := element.(*ast.KeyValueExpr); ok {
				if field, ok := d.Code.object(pair.Key).(*types.Var); ok && field.IsField() {
					d.field(d.typeOf(expr), field.Name())
				}
				element = pair.Value
			}
			if dynamic {
				d.typ(d.typeOf(element), true)
			}
		}
	case *ast.CallExpr:
		return d.call(expr)
	}
	return false
}

// call adds what a library finds in its arguments by reflection.
func (d *digest) call(call *ast.CallExpr) (done bool) {
	fn := d.callee(call)
	if makesError(fn) {
		d.write("error")
		return true
	}
	signature, _ := d.typeOf(call.Fun).Underlying().(*types.Signature)
	if fn != nil {
		signature = fn.Signature() // with its type parameters
	}
	for _, arg := range call.Args {
		switch {
		case slices.Contains(d.compared, arg):
		case fn != nil && fn.Pkg().Path() == "fmt":
			d.methods(d.typeOf(arg), "String")
		case signature != nil && hasAny(signature.Params()):
			d.typ(d.typeOf(arg), true)
		}
	}
	return false
}

// hasAny reports whether a parameter or a result may have any type, and so may be on its way to JSON.
func hasAny(vars *types.Tuple) bool {
	return slices.ContainsFunc(slices.Collect(vars.Variables()), func(v *types.Var) bool {
		t := deref(v.Type())
		if variadic, ok := t.(*types.Slice); ok {
			t = variadic.Elem()
		}
		constraint, ok := t.Underlying().(*types.Interface)
		return ok && constraint.Empty()
	})
}

func (d *digest) field(of types.Type, name string) {
	t, ok := deref(of).Underlying().(*types.Struct)
	if !ok {
		return
	}
	var names []string
	for field := range t.Fields() {
		names = append(names, field.Name())
	}
	if index := slices.Index(names, name); index >= 0 {
		d.fields = append(d.fields, fieldUse{strings.Join(names, " "), index})
	} else {
		d.write(name) // it is promoted
	}
}

func (d *digest) follows(obj types.Object) bool {
	return obj.Pkg() != nil && (obj.Pkg().Path() == d.pkg.Path() || d.owns(obj))
}

func (d *digest) object(obj types.Object) {
	_, isFunc := obj.(*types.Func)
	global := isFunc || isPackageLevel(obj)
	switch v, _ := obj.(*types.Var); {
	case v != nil && v.IsField():
		return // what selects it has noted it
	case obj.Pkg() == nil:
		d.write(obj.Name())
		return
	case global && !d.follows(obj):
		d.write(obj.Pkg().Name(), obj.Name())
		return
	case global:
		declared, _ := d.declared(obj)
		obj = cmp.Or(declared, obj)
	}
	if d.numbers[obj] == 0 {
		if d.numbers[obj] = len(d.numbers) + 1; global {
			d.queue = append(d.queue, obj)
		}
	}
	d.write("#", d.numbers[obj])
}

// methods hashes those of the named methods that t has, and reports whether it has any.
func (d *digest) methods(t types.Type, names ...string) (found bool) {
	for _, name := range names {
		obj, _, _ := types.LookupFieldOrMethod(t, true, nil, name)
		if fn, ok := obj.(*types.Func); ok {
			d.object(fn)
			found = true
		}
	}
	return found
}

// typ hashes a type. The fields of its structs count only if it is encoded as JSON.
func (d *digest) typ(t types.Type, encoded bool) {
	t = types.Unalias(t)
	if named, ok := t.(*types.Named); ok {
		if obj := named.Obj(); !d.follows(obj) {
			d.object(obj)
			return
		}
		name := named.Origin().String()
		if d.entered[name] || encoded && d.methods(t, "MarshalJSON", "UnmarshalJSON", "MarshalText", "UnmarshalText") {
			return
		}
		d.entered[name] = true
		if !encoded { // an encoded type is hashed once, however many ways lead to it
			defer delete(d.entered, name)
		}
	}
	if param, ok := t.(*types.TypeParam); ok {
		d.write("parameter", param.Index())
		return
	}
	fmt.Fprintf(d.hash, "%T\n", t.Underlying())
	switch t := t.Underlying().(type) {
	case *types.Basic:
		d.write(types.Typ[t.Kind()].Name())
	case *types.Map:
		d.typ(t.Key(), encoded)
		d.typ(t.Elem(), encoded)
	case interface{ Elem() types.Type }:
		d.typ(t.Elem(), encoded)
	case *types.Struct:
		if !encoded {
			return
		}
		for _, m := range slices.SortedFunc(slices.Values(Members(t)), func(a, b Member) int { return cmp.Compare(a.JSONName, b.JSONName) }) {
			d.write(m.JSONName, m.Options)
			d.typ(m.Type(), true)
		}
	}
}
