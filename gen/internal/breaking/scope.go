package breaking

import (
	"context"
	"fmt"
	"go/build"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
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

// covers reports whether a package in dir, which was in the module old, would be
// one of those generated for.
func (s *scope) covers(ctx context.Context, dir string, old module) (bool, error) {
	if old.isDeleted() && s.matches(dir, func(string) module { return old }) {
		// It has no run of its own any more, so a workspace answers for it.
		goWork, err := runGo(ctx, s.dir, "env", "GOWORK")
		if err != nil || goWork != "" && goWork != "off" {
			return err == nil, err
		}
	}
	if !s.matches(dir, moduleOf) {
		return false, nil
	}
	if s.modules == nil {
		dirs, err := runGo(ctx, s.dir, "list", "-m", "-f", "{{.Dir}}")
		if err != nil {
			return false, err
		}
		for line := range strings.Lines(dirs) {
			s.modules = append(s.modules, realPath(strings.TrimRight(line, "\r\n")))
		}
	}
	return slices.Contains(s.modules, moduleOf(dir).dir), nil
}

// runGo returns what the go command prints in dir, without the last line end.
func runGo(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w", strings.Join(args, " "), err)
	}
	return strings.TrimRight(string(out), "\r\n"), nil
}

func (s *scope) matches(dir string, moduleOf func(dir string) module) bool {
	return slices.ContainsFunc(s.patterns, func(p pattern) bool { return p.matches(dir, moduleOf) })
}

// matches looks for the module only if the directory does not settle it.
func (p pattern) matches(dir string, moduleOf func(dir string) module) bool {
	name := filepath.ToSlash(dir)
	if p.ofDirs && !p.MatchString(name) {
		return false
	}
	m := moduleOf(dir)
	if !p.ofDirs {
		name = m.importPath(dir)
	}
	if m.path == "" || !p.MatchString(name) {
		return false
	}
	rel := m.rel(dir)
	// Only the part that the wildcard stands for can be skipped: ./testdata/... is allowed.
	wild := min(len(rel), len(name)-len(path.Dir(p.fixed+"x")))
	return name == p.fixed || !skipped(rel[len(rel)-wild:]) && !m.ignores(dir)
}

// skipped reports whether a wildcard refuses to stand for a relative path.
func skipped(rel string) bool {
	return strings.Contains(rel, "/.") || strings.Contains(rel, "/_") || strings.Contains(rel+"/", "/testdata/")
}
