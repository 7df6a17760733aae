package breaking

import (
	"context"
	"fmt"
	"go/build"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
)

// A scope says which directories package patterns cover. The go command cannot
// be asked, since the directory of a removed contract may be gone.
type scope struct {
	dir      string
	patterns []pattern
	modules  []string // the directories of the workspace's modules, once needed
}

type pattern struct {
	*regexp.Regexp
	ofDirs bool   // it matches directories, not import paths
	fixed  string // what precedes the first wildcard
}

func newScope(dir string, patterns []string) *scope {
	s := &scope{dir: dir}
	if len(patterns) == 0 {
		patterns = []string{"."}
	}
	for _, text := range patterns {
		var p pattern
		switch {
		case text == "work" || text == "all":
			text = "..."
		case filepath.IsAbs(text):
			p.ofDirs, text = true, filepath.Join(realPath(filepath.Dir(text)), filepath.Base(text))
		case build.IsLocalImport(filepath.ToSlash(text)):
			p.ofDirs, text = true, filepath.Join(dir, text)
		}
		text = strings.ToValidUTF8(filepath.ToSlash(text), "\uFFFD") // as a regexp reads it
		p.fixed, _, _ = strings.Cut(text, "...")
		// As for the go command, x/... matches x itself.
		expr := strings.NewReplacer(`/\.\.\.$`, `(/.*)?$`, `\.\.\.`, `.*`).Replace("^" + regexp.QuoteMeta(text) + "$")
		p.Regexp = regexp.MustCompile(expr)
		s.patterns = append(s.patterns, p)
	}
	return s
}

// covers reports whether a package in dir would be one of those generated for.
func (s *scope) covers(ctx context.Context, dir string) (bool, error) {
	if !slices.ContainsFunc(s.patterns, func(p pattern) bool { return p.matches(dir) }) {
		return false, nil
	}
	if s.modules == nil {
		cmd := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}")
		cmd.Dir = s.dir
		out, err := cmd.Output()
		if err != nil {
			return false, fmt.Errorf("go list -m: %w", err)
		}
		for line := range strings.Lines(string(out)) {
			s.modules = append(s.modules, realPath(strings.TrimRight(line, "\r\n")))
		}
	}
	moduleDir, _ := moduleOf(dir)
	return slices.Contains(s.modules, moduleDir), nil
}

func (p pattern) matches(dir string) bool {
	name := filepath.ToSlash(dir)
	if p.ofDirs && !p.MatchString(name) {
		return false
	}
	moduleDir, module := moduleOf(dir)
	if module == nil || module.Module == nil {
		return false
	}
	rel := filepath.ToSlash(strings.TrimPrefix(dir, moduleDir))
	if !p.ofDirs {
		if name = path.Join(module.Module.Mod.Path, rel); !p.MatchString(name) {
			return false
		}
	}
	// Only the part that the wildcard stands for can be skipped: ./testdata/... is allowed.
	wild := min(len(rel), len(name)-len(path.Dir(p.fixed+"x")))
	return name == p.fixed || !skipped(rel[len(rel)-wild:]) && !ignored(module, rel)
}

// skipped reports whether a wildcard refuses to stand for a relative path.
func skipped(rel string) bool {
	return strings.Contains(rel, "/.") || strings.Contains(rel, "/_") || strings.Contains(rel+"/", "/testdata/")
}

// ignored applies the ignore directives of go.mod to a path that begins with a slash.
func ignored(module *modfile.File, rel string) bool {
	return slices.ContainsFunc(module.Ignore, func(ignore *modfile.Ignore) bool {
		dir := path.Join("/", ignore.Path) + "/"
		return strings.HasPrefix(rel+"/", dir) || !strings.HasPrefix(ignore.Path, "./") && strings.Contains(rel+"/", dir)
	})
}

// moduleOf returns the module that dir would belong to today, if any.
func moduleOf(dir string) (string, *modfile.File) {
	for ; ; dir = filepath.Dir(dir) {
		if content, err := os.ReadFile(filepath.Join(dir, "go.mod")); err == nil {
			file, _ := modfile.ParseLax("go.mod", content, nil) // a module in use has been read by the go command
			return dir, file
		}
		if dir == filepath.Dir(dir) {
			return "", nil
		}
	}
}
