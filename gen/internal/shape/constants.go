package shape

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// constants returns the values of an enumeration: those in the package of its
// type, and in the package that is generated for.
func (d *detailer) constants(t types.Type) []*types.Const {
	named, ok := types.Unalias(t).(*types.Named)
	if !ok {
		return nil
	}
	if _, isBasic := t.Underlying().(*types.Basic); !isBasic {
		return nil
	}
	declaring := d.sourceOf(named.Obj().Pkg().Path())
	if declaring == nil {
		return nil
	}
	if declaring.PkgPath == d.root.PkgPath {
		return d.constantsIn(declaring, named)
	}
	return union(d.constantsIn(declaring, named), d.constantsIn(d.root, named))
}

// union adds the constants whose names are new, since a comparison goes by name.
func union(all, more []*types.Const) []*types.Const {
	for _, c := range more {
		if !slices.ContainsFunc(all, func(other *types.Const) bool { return other.Name() == c.Name() }) {
			all = append(all, c)
		}
	}
	return all
}

// A constGroup is one declaration of constants.
type constGroup struct {
	members []*types.Const // without those that only repeat or combine others
	counts  bool           // it uses iota
	after   string         // the name of the type that is declared just before, if any
}

func (d *detailer) constantsIn(pkg *packages.Package, t *types.Named) (found []*types.Const) {
	if _, ok := d.groups[pkg]; !ok {
		d.groups[pkg] = constGroups(pkg)
	}
	name, isHome := t.Obj().Name(), pkg.PkgPath == t.Obj().Pkg().Path()
	hasType := func(c *types.Const) bool {
		named, ok := types.Unalias(c.Type()).(*types.Named)
		return ok && named.Obj().Name() == name && qualified(named.Obj()) == qualified(t.Obj())
	}
	for _, group := range d.groups[pkg] {
		typedAt := slices.IndexFunc(group.members, hasType)
		var values []*types.Const
		for i, c := range group.members {
			// People often leave the type out, after the first constant or altogether.
			meant := typedAt >= 0 && i > typedAt && c.Exported() == group.members[typedAt].Exported() ||
				isHome && group.counts && (group.after == name || strings.HasPrefix(c.Name(), name))
			if hasType(c) || meant && isUntypedFor(c, t) {
				values = append(values, c)
			}
		}
		if !group.counts {
			values = slices.DeleteFunc(values, func(c *types.Const) bool { return bound.MatchString(c.Name()) })
		} else if last := len(values) - 1; last > 0 && isCount(values[last], values[0], name) {
			values = values[:last]
		}
		found = append(found, values...)
	}
	return found
}

func isUntypedFor(c *types.Const, t types.Type) bool {
	basic, ok := c.Type().(*types.Basic)
	const class = types.IsString | types.IsInteger
	return ok && basic.Info()&types.IsUntyped != 0 && basic.Info()&t.Underlying().(*types.Basic).Info()&class != 0
}

// bound matches the names of limits and defaults, which are settings and not values.
var bound = regexp.MustCompile(`^([Dd]efault|[Mm]ax|[Mm]in)\p{Lu}`)

// isCount reports whether the last constant of a list only marks its end, and so
// moves whenever one is appended.
func isCount(last, first *types.Const, typeName string) bool {
	name, stem := strings.ToLower(strings.ReplaceAll(last.Name(), "_", "")), strings.ToLower(typeName)
	marks := []string{"num", "count", "sentinel"}
	if !last.Exported() {
		marks = append(marks, "max", "last", "end")
	}
	return first.Exported() && !last.Exported() || name == "max"+stem || name == "last"+stem ||
		slices.ContainsFunc(marks, func(mark string) bool {
			return name == stem+mark || strings.HasPrefix(name, mark+strings.TrimSuffix(stem, "y"))
		})
}

func constGroups(pkg *packages.Package) (groups []constGroup) {
	for _, file := range pkg.Syntax {
		var previous string
		for _, decl := range file.Decls {
			group := constGroup{after: previous}
			previous = ""
			decl, ok := decl.(*ast.GenDecl)
			if !ok {
				continue
			}
			for _, spec := range decl.Specs {
				switch spec := spec.(type) {
				case *ast.TypeSpec:
					previous = spec.Name.Name
				case *ast.ValueSpec:
					group.add(pkg.Types.Scope(), spec)
				}
			}
			if len(group.members) > 0 {
				groups = append(groups, group)
			}
		}
	}
	return groups
}

func (g *constGroup) add(scope *types.Scope, spec *ast.ValueSpec) {
	for i, name := range spec.Names {
		c, ok := scope.Lookup(name.Name).(*types.Const)
		if i < len(spec.Values) {
			for node := range ast.Preorder(spec.Values[i]) {
				id, isName := node.(*ast.Ident)
				g.counts = g.counts || isName && id.Name == "iota"
			}
			ok = ok && (!repeats(spec.Values[i]) || spec.Type != nil && borrows(scope, c, spec.Values[i]))
		}
		if ok && c.Val().Kind() != constant.Unknown {
			g.members = append(g.members, c)
		}
	}
}

// repeats reports whether expr only names other constants, as an alias or a mask does.
func repeats(expr ast.Expr) bool {
	switch expr := ast.Unparen(expr).(type) {
	case *ast.Ident:
		return expr.Name != "iota"
	case *ast.SelectorExpr:
		return true
	}
	return combines(expr)
}

// borrows reports whether c takes its value from one constant that seems to have another type.
func borrows(scope *types.Scope, c *types.Const, value ast.Expr) bool {
	if id, ok := value.(*ast.Ident); ok && scope.Lookup(id.Name) != nil {
		return !types.Identical(scope.Lookup(id.Name).Type(), c.Type())
	}
	named, ok := types.Unalias(c.Type()).(*types.Named)
	return ok && named.Obj().Pkg() == c.Pkg() && !combines(value)
}

func combines(expr ast.Expr) bool {
	mask, ok := ast.Unparen(expr).(*ast.BinaryExpr)
	return ok && (mask.Op == token.OR || mask.Op == token.AND_NOT) && repeats(mask.X) && repeats(mask.Y)
}

func spellConstants(constants []*types.Const) (spelled []model.Constant) {
	for _, c := range constants {
		value := c.Val().ExactString()
		if c.Val().Kind() == constant.Float {
			f, _ := constant.Float64Val(c.Val())
			value = strconv.FormatFloat(f, 'g', -1, 64)
		}
		spelled = append(spelled, model.Constant{Name: c.Name(), Value: value})
	}
	return spelled
}
