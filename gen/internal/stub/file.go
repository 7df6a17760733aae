package stub

import (
	"fmt"
	"go/format"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/emit"
	"github.com/matsgen/matsgen/gen/internal/model"
	"github.com/matsgen/matsgen/gen/internal/output"
	"github.com/matsgen/matsgen/templates"
)

// A file is what the templates of stubs.tmpl fill in.
type file struct {
	pkg      Package
	Imports  *emit.Imports
	Endpoint *model.Endpoint
	Name     string // of the function or type to declare, if any

	Request, Reply string // for a function

	Flow     *model.Flow // for methods, as is the rest
	Receiver string
	Methods  []method
}

type method struct {
	Name, Params string
}

func newFile(pkg Package, e *model.Endpoint) *file {
	return &file{pkg: pkg, Imports: emit.NewImports(pkg.declared()), Endpoint: e}
}

func (f *file) Package() string    { return f.pkg.Source.Name }
func (f *file) Constraint() string { return f.pkg.Source.Constraint }
func (f *file) Mats() string       { return f.Imports.Name(model.RuntimePath, "mats") }

// Std returns the name of a package of the standard library.
func (f *file) Std(path string) string { return f.Imports.Name(path, path) }

func (f *file) typeString(t types.Type) string {
	return types.TypeString(t, func(pkg *types.Package) string {
		if pkg == f.pkg.Types {
			return ""
		}
		return f.Imports.Name(pkg.Path(), pkg.Name())
	})
}

func (f *file) addMethod(m *types.Func) {
	var params []string
	for param := range m.Signature().Params().Variables() {
		params = append(params, param.Name()+" "+f.typeString(param.Type()))
	}
	f.Methods = append(f.Methods, method{Name: m.Name(), Params: strings.Join(params, ", ")})
}

// receiver returns a receiver's type in the manner of the type's other methods.
func receiver(named *types.Named) string {
	name := named.Obj().Name()
	if n := named.TypeParams().Len(); n > 0 {
		name += "[_" + strings.Repeat(", _", n-1) + "]"
	}
	for m := range named.Methods() {
		if _, pointer := m.Signature().Recv().Type().(*types.Pointer); pointer {
			return "*" + name
		}
	}
	return name
}

// add renders the file under a name that is not in use.
func (s *search) add(f *file, kind string) error {
	// The imports are known only once the declarations are written.
	declarations, err := templates.Stub(kind, f)
	if err != nil {
		return err
	}
	header, err := templates.Stub("header", f)
	if err != nil {
		return err
	}
	content, err := format.Source([]byte(header + declarations))
	if err != nil {
		return fmt.Errorf("formatting the handlers of %s: %w", f.Endpoint.ID, err)
	}
	stem := firstFree(filepath.Join(f.pkg.Source.Dir, strings.ToLower(f.Endpoint.Name)+"_"+kind), func(stem string) bool {
		_, err := os.Lstat(stem + ".go")
		return err != nil && !slices.ContainsFunc(s.files, func(other output.File) bool { return other.Path == stem+".go" })
	})
	s.files = append(s.files, output.File{Path: stem + ".go", Content: content})
	return nil
}

// firstFree returns name, or else the first of name2, name3 and so on that is free.
func firstFree(name string, free func(string) bool) string {
	candidate := name
	for n := 2; !free(candidate); n++ {
		candidate = name + strconv.Itoa(n)
	}
	return candidate
}
