package breaking

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
)

// A module is what a go.mod says. Its path is empty if there is none that can be read.
type module struct {
	dir, path string
	ignore    []*modfile.Ignore
}

func parseModule(dir string, goMod []byte) module {
	file, err := modfile.ParseLax("go.mod", goMod, nil)
	if err != nil || file.Module == nil {
		return module{dir: dir} // a module in use has been read by the go command
	}
	return module{dir, file.Module.Mod.Path, file.Ignore}
}

// moduleOf returns the module that dir would belong to today.
func moduleOf(dir string) module {
	for ; ; dir = filepath.Dir(dir) {
		if goMod, err := os.ReadFile(filepath.Join(dir, "go.mod")); err == nil {
			return parseModule(dir, goMod)
		}
		if dir == filepath.Dir(dir) {
			return module{}
		}
	}
}

// moduleOf returns the module that dir belonged to.
func (b *Baseline) moduleOf(dir string) module {
	for ; ; dir = filepath.Dir(dir) {
		if m, ok := b.modules[dir]; ok {
			return m
		}
		if dir == filepath.Dir(dir) {
			return module{}
		}
	}
}

func (m module) isDeleted() bool {
	_, err := os.Stat(filepath.Join(m.dir, "go.mod"))
	return m.path != "" && err != nil
}

// rel returns the path from the module to dir, which begins with a slash unless it is empty.
func (m module) rel(dir string) string { return filepath.ToSlash(strings.TrimPrefix(dir, m.dir)) }

func (m module) importPath(dir string) string { return path.Join(m.path, m.rel(dir)) }

// ignores applies the ignore directives of go.mod.
func (m module) ignores(dir string) bool {
	rel := m.rel(dir) + "/"
	return slices.ContainsFunc(m.ignore, func(ignore *modfile.Ignore) bool {
		ignored := path.Join("/", ignore.Path) + "/"
		return strings.HasPrefix(rel, ignored) || !strings.HasPrefix(ignore.Path, "./") && strings.Contains(rel, ignored)
	})
}
