package load

import (
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/types"
	"runtime"
	"slices"

	"golang.org/x/tools/go/packages"
)

// A checker gives each package one set of types.
type checker struct {
	*Loader
	output map[string][]byte // by file name; if nil, all output is hidden
	bodies map[string]bool   // the packages to check in full

	files    map[string][]*ast.File
	required map[string]bool
	checked  map[string]*packages.Package
	err      error // the first from export data
}

func (l *Loader) newChecker() *checker {
	return &checker{
		Loader:   l,
		bodies:   make(map[string]bool),
		files:    make(map[string][]*ast.File),
		required: make(map[string]bool),
		checked:  make(map[string]*packages.Package),
	}
}

func (c *checker) checkAll(ctx context.Context, paths []string) ([]*packages.Package, error) {
	if err := c.require(ctx, paths); err != nil {
		return nil, err
	}
	checked := make([]*packages.Package, len(paths))
	for i, path := range paths {
		checked[i] = c.check(path)
	}
	return checked, c.err
}

// maxPaths keeps a command line within what Windows allows.
const maxPaths = 400

// require lists and parses all that checking the packages takes, in as few runs
// of the go command as it can.
func (c *checker) require(ctx context.Context, paths []string) error {
	for queue := slices.Clone(paths); len(queue) > 0; {
		var unlisted []string
		for ; len(queue) > 0; queue = queue[1:] {
			switch path := queue[0]; {
			case c.required[path]:
			case !c.source[path] && c.built[path] == nil:
				unlisted = append(unlisted, path)
			default:
				c.required[path] = true
				if c.fromSource(path) {
					if err := c.gatherFiles(ctx, path); err != nil {
						return err
					}
					queue = append(queue, importPaths(c.files[path])...)
				}
			}
		}
		slices.Sort(unlisted)
		queue = slices.Compact(unlisted)
		for chunk := range slices.Chunk(slices.DeleteFunc(slices.Clone(queue), isWildcard), maxPaths) {
			if _, err := c.build(ctx, chunk...); err != nil {
				return err
			}
		}
		for _, path := range queue {
			if c.built[path] == nil { // it is no import path
				c.built[path] = &listing{Package: &packages.Package{PkgPath: path}}
			}
		}
	}
	return nil
}

// fromSource reports whether a package's export data will not do: it is missing,
// or shows old output, or refers to a package that is checked from source, or
// leaves out unexported types that have directives.
func (l *Loader) fromSource(path string) bool {
	source, known := l.source[path]
	if p := l.built[path]; !known && p != nil && path != "unsafe" {
		source = p.ExportFile == "" || p.hasOutput() || p.inWorkspace() && p.mentionsDirectives()
		for _, imported := range p.Imports {
			source = source || l.fromSource(imported.PkgPath)
		}
		l.source[path] = source
	}
	return source
}

func (c *checker) gatherFiles(ctx context.Context, path string) error {
	pkg, err := c.Import(ctx, path)
	if errors.Is(err, ErrNotFound) {
		return nil // its importer gets a type error
	} else if err != nil {
		return err
	}
	if err := pkg.parse(); err != nil {
		return err
	}
	files := slices.Clip(pkg.Syntax)
	if slices.ContainsFunc(files, importsC) {
		if files, err = c.runCgo(ctx, pkg); err != nil {
			return err
		}
	}
	src, fresh := c.output[pkg.OutputPath()]
	if src != nil || c.output != nil && !fresh && pkg.listing.hasOutput() {
		if file, err := pkg.parseFile(pkg.OutputPath(), src); err == nil {
			files = append(files, file)
		}
	}
	c.files[path] = files
	return nil
}

func importsC(file *ast.File) bool {
	return slices.ContainsFunc(file.Imports, func(spec *ast.ImportSpec) bool { return spec.Path.Value == `"C"` })
}

// runCgo returns the hand-written files as cgo rewrites them, or as they are if it cannot.
func (c *checker) runCgo(ctx context.Context, pkg *Package) ([]*ast.File, error) {
	listed, err := c.list(ctx, packages.NeedCompiledGoFiles, pkg.Path)
	if err != nil || len(listed) != 1 || len(listed[0].CompiledGoFiles) == 0 {
		return slices.Clip(pkg.Syntax), err
	}
	var files []*ast.File
	for _, name := range listed[0].CompiledGoFiles {
		if file, err := pkg.parseFile(name, nil); err == nil && name != pkg.OutputPath() {
			files = append(files, file)
		}
	}
	return files, nil
}

// check returns a package that has been required. Its types are incomplete if
// it could not be found, or is being checked already.
func (c *checker) check(path string) *packages.Package {
	if p := c.checked[path]; p != nil {
		return p
	}
	p := &packages.Package{ID: path, PkgPath: path, Name: c.listing(path).Name, Fset: c.fset, Syntax: c.files[path]}
	c.checked[path] = p
	if len(p.Syntax) > 0 {
		p.Name = p.Syntax[0].Name.Name
	}
	p.Types = types.NewPackage(path, p.Name)
	if c.bodies[path] {
		p.TypesInfo = &types.Info{
			Types: make(map[ast.Expr]types.TypeAndValue),
			Defs:  make(map[*ast.Ident]types.Object),
			Uses:  make(map[*ast.Ident]types.Object),
		}
	}
	if len(p.Syntax) > 0 {
		c.checkSource(p)
	} else if !c.fromSource(path) && c.err == nil {
		if exported, err := c.readExportData(path); err != nil {
			c.err = err
		} else {
			p.Types = exported
		}
	}
	return p
}

func (c *checker) checkSource(p *packages.Package) {
	p.Imports = make(map[string]*packages.Package)
	for _, path := range importPaths(p.Syntax) {
		p.Imports[path] = c.check(path)
	}
	config := &types.Config{
		Importer:         importer(p.Imports),
		IgnoreFuncBodies: p.TypesInfo == nil,
		FakeImportC:      true,
		Sizes:            types.SizesFor("gc", runtime.GOARCH),
		Error: func(err error) {
			if err, ok := errors.AsType[types.Error](err); ok {
				p.TypeErrors = append(p.TypeErrors, err)
			}
		},
	}
	_ = types.NewChecker(config, c.fset, p.Types, p.TypesInfo).Files(p.Syntax) // Error has had them all
}

type importer map[string]*packages.Package

func (im importer) Import(path string) (*types.Package, error) {
	if path == "unsafe" {
		return types.Unsafe, nil
	}
	if p := im[path]; p != nil && p.Types.Complete() {
		return p.Types, nil
	}
	return nil, fmt.Errorf("%s is missing, or part of an import cycle", path)
}
