package marshaler

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
)

// An Outcome says how far a marshaler could be followed.
type Outcome int

// The outcomes of [Code.Evaluate].
const (
	Unknown Outcome = iota
	Written
	Refused // it returns an error, or panics
)

// Evaluate works out what a MarshalText or MarshalJSON writes for a constant. It
// follows the switches, tables and generated String methods of enumerations.
func (c *Code) Evaluate(fn *Func, receiver constant.Value) (string, Outcome) {
	r := c.newRun()
	results, _ := r.function(fn, receiver, nil).([]value)
	if r.panicked || len(results) == 2 && results[1] == (failure{}) {
		return "", Refused
	}
	if len(results) == 2 && results[1] == (none{}) {
		if text, ok := textOf(results[0]); ok {
			return text, Written
		}
	}
	return "", Unknown
}

// A value is nil if it is unknown. Otherwise it is a constant.Value, which stands
// for bytes too, a []value of several results, or one of the types below.
type value any

type (
	none    struct{} // Go's nil
	failure struct{} // an error
	// A table is an array, a slice or a map of constants.
	table struct {
		keys   []constant.Value
		values map[string]value // by the key's exact string
		zero   value
		length int64 // -1 for a map
	}
)

type variables map[types.Object]value

// A run is one evaluation.
type run struct {
	*Code
	stepsLeft int // ends recursion
	panicked  bool
}

func (c *Code) newRun() *run { return &run{Code: c, stepsLeft: 100} }

func constantOf(v value, kind constant.Kind) (constant.Value, bool) {
	c, ok := v.(constant.Value)
	return c, ok && c.Kind() == kind
}

func textOf(v value) (string, bool) {
	if c, ok := constantOf(v, constant.String); ok {
		return constant.StringVal(c), true
	}
	return "", false
}

func intOf(v value) (int64, bool) {
	if c, ok := constantOf(v, constant.Int); ok {
		return constant.Int64Val(c)
	}
	return 0, false
}

func zeroOf(t types.Type) value {
	switch basic, ok := t.Underlying().(*types.Basic); {
	case ok && basic.Info()&types.IsString != 0, isBuffer(t):
		return constant.MakeString("")
	case ok && basic.Info()&types.IsInteger != 0:
		return constant.MakeInt64(0)
	}
	return nil
}

func (r *run) function(fn *Func, receiver value, args []value) value {
	signature := fn.Signature()
	if r.stepsLeft--; r.stepsLeft < 0 || signature.Variadic() || signature.Params().Len() != len(args) {
		return nil
	}
	vars := variables{signature.Recv(): receiver}
	for i, arg := range args {
		vars[signature.Params().At(i)] = arg
	}
	result, _ := r.block(fn.body.List, vars)
	return result
}

// block runs statements. It is done at a return, and at whatever it cannot follow.
func (r *run) block(stmts []ast.Stmt, vars variables) (result value, done bool) {
	for _, stmt := range stmts {
		if result, done = r.stmt(stmt, vars); done {
			break
		}
	}
	return result, done
}

func (r *run) stmt(stmt ast.Stmt, vars variables) (result value, done bool) {
	switch stmt := stmt.(type) {
	case nil:
		return nil, false
	case *ast.BlockStmt:
		return r.block(stmt.List, vars)
	case *ast.ReturnStmt:
		if len(stmt.Results) == 1 {
			return r.expr(stmt.Results[0], vars), true
		}
		return r.exprs(stmt.Results, vars), true
	case *ast.AssignStmt:
		return nil, !r.assign(stmt, vars)
	case *ast.DeclStmt:
		for _, spec := range stmt.Decl.(*ast.GenDecl).Specs {
			if spec, ok := spec.(*ast.ValueSpec); ok {
				for i, name := range spec.Names {
					if len(spec.Values) == len(spec.Names) {
						vars[r.object(name)] = r.expr(spec.Values[i], vars)
					} else if len(spec.Values) == 0 {
						vars[r.object(name)] = zeroOf(r.typeOf(name))
					}
				}
			}
		}
		return nil, false
	case *ast.ExprStmt:
		call, ok := stmt.X.(*ast.CallExpr)
		if !ok {
			break
		}
		if buffer, method := r.buffer(call); buffer != nil && method == "WriteString" && len(call.Args) == 1 {
			vars[buffer] = operate(vars[buffer], token.ADD, r.expr(call.Args[0], vars))
			return nil, false
		}
		r.panicked = r.panicked || r.object(call.Fun) == types.Universe.Lookup("panic")
	case *ast.IfStmt:
		if _, done := r.stmt(stmt.Init, vars); done {
			break
		}
		if holds, ok := constantOf(r.expr(stmt.Cond, vars), constant.Bool); ok && constant.BoolVal(holds) {
			return r.stmt(stmt.Body, vars)
		} else if ok {
			return r.stmt(stmt.Else, vars)
		}
	case *ast.SwitchStmt:
		return r.choose(stmt, vars)
	case *ast.RangeStmt:
		t, ok := r.expr(stmt.X, vars).(*table)
		if !ok {
			break
		}
		for _, key := range t.keys {
			vars[r.object(stmt.Key)], vars[r.object(stmt.Value)] = key, t.values[key.ExactString()]
			if result, done := r.stmt(stmt.Body, vars); done {
				return result, true
			}
		}
		return nil, false
	}
	return nil, true
}

var assignments = map[token.Token]token.Token{token.ADD_ASSIGN: token.ADD, token.SUB_ASSIGN: token.SUB}

func (r *run) assign(stmt *ast.AssignStmt, vars variables) (ok bool) {
	values := r.exprs(stmt.Rhs, vars)
	if index, ok := stmt.Rhs[0].(*ast.IndexExpr); ok && len(stmt.Lhs) > len(values) {
		element, found := r.index(index, vars)
		values = []value{element, found}
	} else if len(stmt.Lhs) > len(values) {
		values, _ = values[0].([]value)
	}
	if len(values) != len(stmt.Lhs) {
		return false
	}
	for i, target := range stmt.Lhs {
		if _, ok := target.(*ast.Ident); !ok {
			return false
		}
		if stmt.Tok != token.ASSIGN && stmt.Tok != token.DEFINE {
			values[i] = operate(vars[r.object(target)], assignments[stmt.Tok], values[i])
		}
		vars[r.object(target)] = values[i]
	}
	return true
}

func (r *run) choose(stmt *ast.SwitchStmt, vars variables) (result value, done bool) {
	if _, done := r.stmt(stmt.Init, vars); done {
		return nil, true
	}
	var tag value = constant.MakeBool(true)
	if stmt.Tag != nil {
		tag = r.expr(stmt.Tag, vars)
	}
	var otherwise []ast.Stmt
	for _, clause := range stmt.Body.List {
		clause := clause.(*ast.CaseClause)
		if clause.List == nil {
			otherwise = clause.Body
		}
		for _, candidate := range clause.List {
			if equal, ok := constantOf(operate(tag, token.EQL, r.expr(candidate, vars)), constant.Bool); !ok {
				return nil, true
			} else if constant.BoolVal(equal) {
				return r.block(clause.Body, vars)
			}
		}
	}
	return r.block(otherwise, vars)
}

func (r *run) exprs(exprs []ast.Expr, vars variables) []value {
	values := make([]value, len(exprs))
	for i, expr := range exprs {
		values[i] = r.expr(expr, vars)
	}
	return values
}

func (r *run) expr(expr ast.Expr, vars variables) value {
	if tv := r.info.Types[expr]; tv.Value != nil {
		return tv.Value
	} else if tv.IsNil() {
		return none{}
	}
	switch expr := expr.(type) {
	case *ast.ParenExpr:
		return r.expr(expr.X, vars)
	case *ast.StarExpr:
		return r.expr(expr.X, vars)
	case *ast.SelectorExpr:
		if r.info.Selections[expr] == nil {
			return r.expr(expr.Sel, vars)
		}
	case *ast.Ident:
		v, ok := r.info.Uses[expr].(*types.Var)
		if ok && isPackageLevel(v) {
			return r.global(v)
		} else if ok {
			return vars[v]
		}
	case *ast.UnaryExpr:
		if operand, ok := constantOf(r.expr(expr.X, vars), constant.Bool); ok && expr.Op == token.NOT {
			return constant.UnaryOp(token.NOT, operand, 0)
		}
	case *ast.BinaryExpr:
		left := r.expr(expr.X, vars)
		if expr.Op != token.LAND && expr.Op != token.LOR {
			return operate(left, expr.Op, r.expr(expr.Y, vars))
		}
		if holds, ok := constantOf(left, constant.Bool); ok && constant.BoolVal(holds) == (expr.Op == token.LOR) {
			return holds
		} else if ok {
			return r.expr(expr.Y, vars)
		}
	case *ast.CompositeLit:
		return r.table(expr, vars)
	case *ast.IndexExpr:
		element, _ := r.index(expr, vars)
		return element
	case *ast.SliceExpr:
		return r.substring(expr, vars)
	case *ast.CallExpr:
		return r.call(expr, vars)
	}
	return nil
}

func (r *run) global(v *types.Var) value {
	if r.stepsLeft--; r.stepsLeft < 0 {
		return nil
	}
	if initial := r.initializer(v); initial != nil {
		return r.expr(initial, nil)
	}
	return nil
}

func operate(left value, op token.Token, right value) value {
	if (left == none{} || left == failure{}) && (right == none{}) && (op == token.EQL || op == token.NEQ) {
		return constant.MakeBool((left == right) == (op == token.EQL))
	}
	x, ok := left.(constant.Value)
	if !ok {
		return nil
	}
	y, ok := constantOf(right, x.Kind())
	switch {
	case !ok:
	case x.Kind() == constant.String && op == token.ADD:
		return constant.BinaryOp(x, op, y)
	case x.Kind() != constant.Int && op != token.EQL && op != token.NEQ:
	case op.Precedence() == token.EQL.Precedence():
		return constant.MakeBool(constant.Compare(x, op, y))
	case op == token.ADD, op == token.SUB, op == token.AND, op == token.OR:
		return constant.BinaryOp(x, op, y)
	}
	return nil
}

func (r *run) table(literal *ast.CompositeLit, vars variables) value {
	container, ok := r.typeOf(literal).Underlying().(interface{ Elem() types.Type })
	if !ok || len(literal.Elts) == 0 { // an empty one is filled elsewhere
		return nil
	}
	t := &table{values: make(map[string]value), zero: zeroOf(container.Elem())}
	var next int64
	for _, element := range literal.Elts {
		key := constant.MakeInt64(next)
		if pair, ok := element.(*ast.KeyValueExpr); ok {
			if key, element = r.info.Types[pair.Key].Value, pair.Value; key == nil {
				return nil
			}
		}
		index, _ := intOf(key)
		next, t.length = index+1, max(t.length, index+1)
		t.keys, t.values[key.ExactString()] = append(t.keys, key), r.expr(element, vars)
	}
	switch container := container.(type) {
	case *types.Map:
		t.length = -1
	case *types.Array:
		t.length = container.Len()
	}
	return t
}

func (r *run) index(expr *ast.IndexExpr, vars variables) (element, found value) {
	t, isTable := r.expr(expr.X, vars).(*table)
	key, isConstant := r.expr(expr.Index, vars).(constant.Value)
	if !isTable || !isConstant {
		return nil, nil
	}
	if element, ok := t.values[key.ExactString()]; ok {
		return element, constant.MakeBool(true)
	}
	if i, _ := intOf(key); t.length >= 0 && (i < 0 || i >= t.length) {
		r.panicked = true
	}
	return t.zero, constant.MakeBool(false)
}

func (r *run) substring(expr *ast.SliceExpr, vars variables) value {
	text, ok := textOf(r.expr(expr.X, vars))
	bounds := [2]int64{0, int64(len(text))}
	for i, bound := range []ast.Expr{expr.Low, expr.High} {
		if bound != nil && ok {
			bounds[i], ok = intOf(r.expr(bound, vars))
		}
	}
	if !ok || bounds[0] < 0 || bounds[0] > bounds[1] || bounds[1] > int64(len(text)) {
		return nil
	}
	return constant.MakeString(text[bounds[0]:bounds[1]])
}

func (r *run) call(call *ast.CallExpr, vars variables) value {
	fn := r.callee(call)
	if makesError(fn) {
		return failure{}
	}
	args := r.exprs(call.Args, vars)
	if r.converted(call) != nil {
		_, wasNumber := intOf(args[0])
		if _, isNumber := intOf(zeroOf(r.typeOf(call))); wasNumber != isNumber {
			return nil
		}
		return args[0]
	}
	if r.object(call.Fun) == types.Universe.Lookup("len") && len(args) == 1 {
		if t, ok := args[0].(*table); ok {
			return constant.MakeInt64(max(t.length, int64(len(t.keys))))
		}
	}
	if fn == nil {
		return nil
	}
	if buffer, method := r.buffer(call); buffer != nil && (method == "Bytes" || method == "String") {
		return vars[buffer]
	}
	if r.isJSON(call, "Marshal") && len(args) == 1 {
		if c, ok := args[0].(constant.Value); ok && types.NewMethodSet(r.typeOf(call.Args[0])).Len() == 0 {
			return []value{constant.MakeString(c.ExactString()), none{}}
		}
		return nil
	}
	declared := r.Func(fn)
	if declared == nil {
		return r.library(fn, call, args)
	}
	var receiver value
	if selector, ok := call.Fun.(*ast.SelectorExpr); ok && r.info.Selections[selector] != nil {
		receiver = r.expr(selector.X, vars)
	}
	return r.function(declared, receiver, args)
}
