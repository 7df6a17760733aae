package marshaler

import (
	"go/ast"
	"go/types"
	"slices"
)

// A setting gives a value to a field, in a literal or an assignment.
type setting struct {
	field *types.Var
	value ast.Expr
	in    *Func
}

// settings returns those of the marshaler, and of the functions that build its struct for it.
func (p *Pass) settings() []setting {
	var all []setting
	c := p.code
	for queue, i := []*Func{p.fn}, 0; i < len(queue); i++ {
		fn := queue[i]
		add := func(obj types.Object, value ast.Expr) {
			if field, ok := obj.(*types.Var); ok && field.IsField() {
				all = append(all, setting{field.Origin(), value, fn})
			}
		}
		for node := range ast.Preorder(fn.body) {
			switch node := node.(type) {
			case *ast.CompositeLit:
				t, isStruct := deref(c.typeOf(node)).Underlying().(*types.Struct)
				for i, element := range node.Elts {
					if pair, ok := element.(*ast.KeyValueExpr); ok {
						add(c.object(pair.Key), pair.Value)
					} else if isStruct && i < t.NumFields() {
						add(t.Field(i), element)
					}
				}
			case *ast.AssignStmt:
				for i, target := range node.Lhs {
					if selector, ok := target.(*ast.SelectorExpr); ok {
						add(c.object(selector.Sel), node.Rhs[min(i, len(node.Rhs)-1)])
					}
				}
			case *ast.CallExpr:
				if helper := p.builder(node); helper != nil && !slices.ContainsFunc(queue, func(f *Func) bool { return f.Func == helper.Func }) {
					queue = append(queue, helper)
				}
			}
		}
	}
	return all
}

// builder returns the function of the marshaler's package that call calls, if that returns a struct.
func (p *Pass) builder(call *ast.CallExpr) *Func {
	fn := p.code.callee(call)
	if fn == nil || fn.Pkg() != p.fn.Pkg() || fn.Signature().Results().Len() == 0 {
		return nil
	}
	if _, ok := deref(fn.Signature().Results().At(0).Type()).Underlying().(*types.Struct); !ok {
		return nil
	}
	return p.code.Func(fn)
}

// Computed returns a digest for each field of a written struct that is not simply copied.
func (p *Pass) Computed() map[*types.Var]string {
	digests := make(map[*types.Var]*digest)
	for _, s := range p.settings() {
		if p.code.isPartOfParam(s.value) {
			continue
		}
		if digests[s.field] == nil {
			digests[s.field] = p.code.newDigest(p.fn)
		}
		digests[s.field].computation(s.in, s.value)
	}
	sums := make(map[*types.Var]string, len(digests))
	for field, d := range digests {
		sums[field] = d.sum()
	}
	return sums
}

// Defaults returns the fields of a decoded struct that are given a value beforehand,
// which they keep if the input leaves them out.
func (p *Pass) Defaults() map[*types.Var]bool {
	defaults := make(map[*types.Var]bool)
	for _, s := range p.settings() {
		if (s.in != p.fn || s.value.Pos() < p.value.End()) && !p.code.isPartOfParam(s.value) && !isZero(p.code.info.Types[s.value]) {
			defaults[s.field] = true
		}
	}
	return defaults
}

func isZero(tv types.TypeAndValue) bool {
	return tv.IsNil() || tv.Value != nil && slices.Contains([]string{"0", `""`, "false"}, tv.Value.ExactString())
}

// Converted returns, for the fields of a written struct that are set by a conversion, the type that is converted.
func (p *Pass) Converted() map[*types.Var]types.Type {
	from := make(map[*types.Var]types.Type)
	for _, s := range p.settings() {
		if p.code.converted(s.value) != nil {
			from[s.field] = p.code.unconverted(s.value)
		}
	}
	return from
}
