package emit

import (
	"go/token"
	"go/types"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/dave/jennifer/jen"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// parameters are the names that would shadow an import in a generated function.
var parameters = []string{"f", "failure", "handle", "input", "node", "options", "reply", "request", "stages", "state"}

// Imports names the packages that a file imports. Jennifer's own table does not
// avoid the package's hand-written names, nor set the standard library apart.
type Imports struct {
	declared map[string]token.Position
	names    map[string]string // by path
	taken    map[string]bool
}

// NewImports is for a file of the package that has those declarations.
func NewImports(declared map[string]token.Position) *Imports {
	im := &Imports{declared: declared, names: make(map[string]string), taken: make(map[string]bool)}
	for _, name := range parameters {
		im.taken[name] = true
	}
	return im
}

// Name imports the package with the given path and name, and returns what the file calls it.
func (im *Imports) Name(pkgPath, pkgName string) string {
	name, ok := im.names[pkgPath]
	if !ok {
		name = im.choose(pkgPath, pkgName)
		im.names[pkgPath], im.taken[name] = name, true
	}
	return name
}

// reserve returns a name like the given one for a declaration of the file's own.
func (im *Imports) reserve(name string) string {
	for !im.free(name) {
		name += "_"
	}
	im.taken[name] = true
	return name
}

// qualify refers to a symbol of the package with the given path and name.
func (im *Imports) qualify(pkgPath, pkgName, symbol string) *jen.Statement {
	return jen.Id(im.Name(pkgPath, pkgName)).Dot(symbol)
}

// choose prefers the package's own name, then "billingdto" for billing/dto, then a number.
func (im *Imports) choose(pkgPath, pkgName string) string {
	if im.free(pkgName) {
		return pkgName
	}
	if name := strings.ToLower(model.GoName(path.Base(path.Dir(pkgPath)))) + pkgName; im.free(name) {
		return name
	}
	for n := 2; ; n++ {
		if name := pkgName + strconv.Itoa(n); im.free(name) {
			return name
		}
	}
}

func (im *Imports) free(name string) bool {
	_, declared := im.declared[name]
	return !declared && !im.taken[name] && name != "init" && token.IsIdentifier(name) && types.Universe.Lookup(name) == nil
}

// decl returns the import declaration, laid out as goimports would.
func (im *Imports) decl() *jen.Statement {
	var standard, others []jen.Code
	for _, pkgPath := range slices.Sorted(maps.Keys(im.names)) {
		spec := jen.Lit(pkgPath)
		if name := im.names[pkgPath]; name != path.Base(pkgPath) {
			spec = jen.Id(name).Lit(pkgPath)
		}
		if pkgPath == "context" || pkgPath == "errors" || pkgPath == "time" {
			standard = append(standard, spec)
		} else {
			others = append(others, spec)
		}
	}
	if len(standard) > 0 {
		standard = append(standard, jen.Empty())
	}
	return jen.Id("import").Defs(append(standard, others...)...)
}

// String returns the import declaration as source.
func (im *Imports) String() string { return im.decl().GoString() }
