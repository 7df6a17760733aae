package shape

import (
	"go/ast"
	"go/types"
	"slices"
	"strconv"
)

// marshalingBase returns B, as it is written, if t is declared as "type T B" and
// B has a marshaler. Other modules' types are taken to be as their authors want them.
func (s *source) marshalingBase(t *types.Named) string {
	obj := t.Obj()
	_, isPointer := t.Underlying().(*types.Pointer)
	if isPointer || !s.owns(obj) {
		return ""
	}
	decl, ok := s.declaration(obj)
	if !ok || !s.marshals(obj.Pkg().Path(), decl.file, decl.base) {
		return ""
	}
	return types.ExprString(decl.base)
}

// marshals reports whether expr, in a file of the package, names a type that encodes and
// decodes itself.
func (s *source) marshals(path string, file *ast.File, expr ast.Expr) bool {
	qualifier, name := typeNameIn(expr)
	if name == nil || qualifier == "" && types.Universe.Lookup(name.Name) != nil {
		return false
	}
	if qualifier != "" {
		path = s.imported(file, qualifier)
	}
	if pkg := s.loaded[path]; pkg != nil {
		if obj := pkg.Types.Scope().Lookup(name.Name); obj != nil {
			return writerOf(obj.Type()).exists() && readerOf(obj.Type()).exists()
		}
	}

	// Export data keeps only a defined type's structure, so the base may not be loaded.
	var writes, reads bool
	for _, file := range s.mentioning(path, name.Name) {
		for _, decl := range file.Decls {
			if target := aliasTarget(decl, name.Name); target != nil {
				return s.marshals(path, file, target)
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
		if spec.Name == nil && s.home(path).Name == name || spec.Name != nil && spec.Name.Name == name {
			return path
		}
	}
	return ""
}

// aliasTarget returns the right side if decl declares the named alias, or nil.
func aliasTarget(decl ast.Decl, name string) ast.Expr {
	if group, ok := decl.(*ast.GenDecl); ok {
		for _, spec := range group.Specs {
			if spec, ok := spec.(*ast.TypeSpec); ok && spec.Name.Name == name && spec.Assign.IsValid() {
				return spec.Type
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
