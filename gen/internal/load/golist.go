package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/matsgen/matsgen/gen/internal/directive"
)

// A listing is a package without its syntax and types. If it was built, it has
// Imports, and an ExportFile unless it does not compile.
type listing struct {
	*packages.Package
	// sources are GoFiles, and the files that the go command gave up on, whose
	// directives would otherwise seem to be gone.
	sources []string
	tests   []string
}

const listMode = packages.NeedName | packages.NeedFiles | packages.NeedModule

// find lists packages without following their imports or compiling them.
func (l *Loader) find(ctx context.Context, patterns ...string) ([]*listing, error) {
	pkgs, err := l.list(ctx, listMode, patterns...)
	listed := make([]*listing, len(pkgs))
	for i, p := range pkgs {
		listed[i] = newListing(p)
	}
	return listed, err
}

// build lists packages, and compiles them and their dependencies to export data.
func (l *Loader) build(ctx context.Context, patterns ...string) ([]*listing, error) {
	pkgs, err := l.list(ctx, listMode|packages.NeedImports|packages.NeedDeps|packages.NeedExportFile, patterns...)
	if err == nil && len(pkgs) == 0 { // while it builds, go/packages overlooks the go command's failure
		_, err = l.find(ctx, patterns...)
	}
	for p := range packages.Postorder(pkgs) {
		if l.built[p.PkgPath] == nil {
			l.built[p.PkgPath] = newListing(p)
		}
	}
	listed := make([]*listing, len(pkgs))
	for i, p := range pkgs {
		listed[i] = l.built[p.PkgPath]
	}
	return listed, err
}

func (l *Loader) list(ctx context.Context, mode packages.LoadMode, patterns ...string) ([]*packages.Package, error) {
	pkgs, err := packages.Load(&packages.Config{Context: ctx, Mode: mode, Dir: l.dir, BuildFlags: l.tagsFlag}, patterns...)
	if err != nil {
		_, complaint, _ := strings.Cut(err.Error(), "stderr: ")
		if complaint != "" {
			return nil, fmt.Errorf("go list: %s", strings.TrimPrefix(complaint, "go: "))
		}
		return nil, fmt.Errorf("loading packages: %w", err)
	}
	return pkgs, nil
}

func newListing(p *packages.Package) *listing {
	listed := &listing{Package: p, sources: slices.Clip(p.GoFiles)}
	if !listed.inWorkspace() {
		return listed
	}
	entries, _ := os.ReadDir(p.Dir) // the go command has reported any trouble
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(p.Dir, entry.Name())
		switch {
		case entry.IsDir() || filepath.Ext(name) != ".go" || name[0] == '.' || name[0] == '_' || slices.Contains(p.IgnoredFiles, path):
		case strings.HasSuffix(name, "_test.go"):
			listed.tests = append(listed.tests, path)
		case len(p.Errors) > 0 && !slices.Contains(p.GoFiles, path):
			listed.sources = append(listed.sources, path)
		}
	}
	return listed
}

// addTags merges tags with those in GOFLAGS, which a -tags flag would replace.
func (l *Loader) addTags(ctx context.Context, tags []string) error {
	cmd := exec.CommandContext(ctx, "go", "env", "GOFLAGS")
	cmd.Dir = l.dir
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return fmt.Errorf("go env: %w: %s", err, bytes.TrimPrefix(exit.Stderr, []byte("go: ")))
	} else if err != nil {
		return fmt.Errorf("go env: %w", err)
	}
	var inherited []string
	for flag := range strings.FieldsSeq(string(out)) {
		if list, ok := strings.CutPrefix(strings.TrimLeft(flag, "-"), "tags="); ok {
			inherited = strings.Split(list, ",")
		}
	}
	l.tagsFlag = []string{"-tags=" + strings.Join(append(inherited, tags...), ",")}
	return nil
}

func (p *listing) inWorkspace() bool { return p.Module != nil && p.Module.Main }

func (p *listing) standard() bool { return p.Module == nil && p.Dir != "" }

// hasOutput reports whether a generated file is among those that are compiled.
func (p *listing) hasOutput() bool {
	return slices.ContainsFunc(p.GoFiles, func(path string) bool { return filepath.Base(path) == OutputName })
}

// mentionsDirectives also holds if a file cannot be read, so that parsing reports it.
func (p *listing) mentionsDirectives() bool {
	return slices.ContainsFunc(p.sources, func(path string) bool {
		src, err := os.ReadFile(path)
		return err != nil || directive.Mentioned(src)
	})
}

// missing returns the go command's complaint about a package without files.
// Its other complaints may be about the old output, and so are ignored.
func (p *listing) missing() error {
	if len(p.sources)+len(p.IgnoredFiles)+len(p.tests) == 0 && len(p.Errors) > 0 {
		if complaint := p.Errors[0].Msg; strings.HasPrefix(complaint, "no Go files") {
			return fmt.Errorf("%s; for the packages below it, use ./... as the pattern", complaint)
		}
		return errors.New(p.Errors[0].Msg)
	}
	return nil
}
