package shape

import (
	"go/ast"
	"go/types"
	"slices"
	"strconv"
)

// marshalingBase returns B, as it is written, if t is declared as "type T B" and
// B has a marshaler. If t has a field that only a marshaler can carry, so counts a B that
// has itself dropped one. Otherwise other modules' types are as their authors want them.
func (s *source) marshalingBase(t *types.Named) string {
	obj := t.Obj()
	_, isPointer := t.Underlying().(*types.Pointer)
	hides := skippedField(t, make(map[types.Type]bool)) != ""
	if isPointer || !hides && !s.owns(obj) {
		return ""
	}
	decl, ok := s.declaration(obj)
	if !ok || !s.marshals(obj.Pkg().Path(), decl.file, decl.base, hides) {
		return ""
	}
	return types.ExprString(decl.base)
}

// marshals reports whether expr, in a file of the package, names a type that encodes and
// decodes itself or, if indirectly is set, is defined from one.
func (s *source) marshals(path string, file *ast.File, expr ast.Expr, indirectly bool) bool {
	qualifier, name := typeNameIn(expr)
	if name == nil || qualifier == "" && types.Universe.Lookup(name.Name) != nil {
		return false
	}
	if qualifier != "" {
		path = s.imported(file, qualifier)
	}
	if pkg := s.loaded[path]; pkg != nil {
		if obj := pkg.Types.Scope().Lookup(name.Name); obj != nil && (!indirectly || marshalsBothWays(obj.Type())) {
			return marshalsBothWays(obj.Type())
		}
	}

	// Export data keeps only a defined type's structure, so the base may not be loaded.
	var writes, reads bool
	for _, file := range s.mentioning(path, name.Name) {
		for _, decl := range file.Decls {
			if spec := typeSpec(decl, name.Name); spec != nil && (indirectly || spec.Assign.IsValid()) && s.marshals(path, file, spec.Type, indirectly) {
				return true
			}
			method := methodOf(decl, name.Name)
			writes = writes || slices.Contains([]string{"MarshalJSON", "MarshalText"}, method)
			reads = reads || slices.Contains([]string{"UnmarshalJSON", "UnmarshalText"}, method)
		}
	}
	return writes && reads
}

// imported returns the path of the package that file knows by the name, if any.
func (s *source) imported(file *ast.File, name string) string {
	for _, spec := range file.Imports {
		path, _ := strconv.Unquote(spec.Path.Value)
		if spec.Name == nil && s.locate(path).Name == name || spec.Name != nil && spec.Name.Name == name {
			return path
		}
	}
	return ""
}

// typeSpec returns the named type's part of decl, or nil.
func typeSpec(decl ast.Decl, name string) *ast.TypeSpec {
	if group, ok := decl.(*ast.GenDecl); ok {
		for _, spec := range group.Specs {
			if spec, ok := spec.(*ast.TypeSpec); ok && spec.Name.Name == name {
				return spec
			}
		}
	}
	return nil
}

// methodOf returns the name of decl if it is a method of the named type.
func methodOf(decl ast.Decl, name string) string {
	if f, ok := decl.(*ast.FuncDecl); ok && f.Recv.NumFields() == 1 {
		if _, receiver := typeNameIn(f.Recv.List[0].Type); receiver != nil && receiver.Name == name {
			return f.Name.Name
		}
	}
	return ""
}
