package directive

import (
	"go/ast"
	"go/token"

	"github.com/matsgen/matsgen/gen/internal/diag"
)

// A TypeDecl is a package-level type, with the directives in its doc comment.
type TypeDecl struct {
	Name       string
	Doc        string // without the directives
	Pos        token.Position
	File       *ast.File
	Generic    bool
	Directives []Directive
}

// A Set is what the files of one package declare.
type Set struct {
	Types    []TypeDecl // all of them, since a stage may take one that has no directive
	Imports  []Word
	Problems diag.List
}

// Annotated reports whether any type has a directive.
func (s *Set) Annotated() bool {
	for _, t := range s.Types {
		if len(t.Directives) > 0 {
			return true
		}
	}
	return false
}

// Scan adds a file's types and directives to the set.
func (s *Set) Scan(fset *token.FileSet, file *ast.File) {
	owners := s.addTypes(fset, file)
	for _, group := range file.Comments {
		owner, owned := owners[group]
		for _, comment := range group.List {
			d, ok := Parse(fset.Position(comment.Slash), comment.Text, &s.Problems)
			switch {
			case !ok:
			case d.Verb == Import:
				if d.Subject.Text != "" {
					s.Imports = append(s.Imports, d.Subject)
				}
			case d.Verb == Breaks: // these are read from git, in the whole repository
			case owned:
				s.Types[owner].Directives = append(s.Types[owner].Directives, d)
			default:
				s.Problems.Addf(d.Pos, "%s%s is not attached to a type; put it directly above one package-level type, with no blank line between", prefix, d.Verb)
			}
		}
	}
}

// ScanTest reports the directives in a test file. Generated code is no test,
// and could not name its types.
func (s *Set) ScanTest(fset *token.FileSet, file *ast.File) {
	for _, group := range file.Comments {
		for _, comment := range group.List {
			if d, ok := Parse(fset.Position(comment.Slash), comment.Text, &s.Problems); ok {
				s.Problems.Addf(d.Pos, "%s%s has no effect in a test file; move it to a file whose name does not end in _test.go", prefix, d.Verb)
			}
		}
	}
}

// addTypes records the file's types, and maps each doc comment to its index in s.Types.
func (s *Set) addTypes(fset *token.FileSet, file *ast.File) map[*ast.CommentGroup]int {
	owners := make(map[*ast.CommentGroup]int)
	for _, decl := range file.Decls {
		group, ok := decl.(*ast.GenDecl)
		if !ok {
			continue
		}
		for _, spec := range group.Specs {
			spec, ok := spec.(*ast.TypeSpec)
			if !ok || spec.Name.Name == "_" {
				continue
			}
			doc := spec.Doc
			if doc == nil && len(group.Specs) == 1 {
				doc = group.Doc
			}
			owners[doc] = len(s.Types)
			s.Types = append(s.Types, TypeDecl{
				Name:    spec.Name.Name,
				Doc:     doc.Text(),
				Pos:     fset.Position(spec.Name.Pos()),
				File:    file,
				Generic: spec.TypeParams != nil,
			})
		}
	}
	return owners
}
