package breaking

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/load"
)

// A snapshot is the Go source of the baseline, or of the working tree. Other
// repositories' packages are as they are required today.
type snapshot struct {
	ctx     context.Context
	base    *Baseline
	isOld   bool
	located map[[2]string]string // directories, by those of modules and import paths
	onDisk  map[string]bool      // the directories that the go command has named
	err     error                // the first from git
}

func (b *Baseline) snapshot(ctx context.Context, isOld bool) *snapshot {
	return &snapshot{ctx: ctx, base: b, isOld: isOld, located: make(map[[2]string]string), onDisk: make(map[string]bool)}
}

func (s *snapshot) Files(dir string) map[string][]byte {
	files := make(map[string][]byte)
	if s.isOld && !s.onDisk[dir] {
		contents, err := s.base.repo.filesAt(s.ctx, s.base.commit, s.base.sources[dir])
		for name, content := range contents {
			files[filepath.Join(dir, path.Base(name))] = content
		}
		s.err = cmp.Or(s.err, err)
		return files
	}
	entries, _ := os.ReadDir(dir) // it may be gone
	for _, entry := range entries {
		if name := filepath.Join(dir, entry.Name()); load.IsHandWritten(entry.Name()) {
			if content, err := os.ReadFile(name); err == nil {
				files[name] = content
			}
		}
	}
	return files
}

func (s *snapshot) Locate(from, importPath string) string {
	own := moduleOf(from)
	modules := []module{own}
	if s.isOld {
		modules[0] = s.base.moduleOf(from)
		for _, dir := range slices.Sorted(maps.Keys(s.base.modules)) {
			modules = append(modules, s.base.modules[dir])
		}
	}
	for _, m := range modules {
		if rest, ok := strings.CutPrefix(importPath+"/", m.path+"/"); ok && m.path != "" {
			if dir := filepath.Join(m.dir, filepath.FromSlash(rest)); s.has(dir) {
				return dir
			}
		}
	}
	key := [2]string{cmp.Or(own.dir, s.base.repo.dir), importPath}
	if _, ok := s.located[key]; !ok {
		dir, _ := runGo(s.ctx, key[0], "list", "-e", "-find", "-f", "{{.Dir}}", "--", importPath) // it may no longer be required
		s.located[key], s.onDisk[dir] = dir, true
	}
	return s.located[key]
}

func (s *snapshot) has(dir string) bool {
	if s.isOld {
		return s.base.sources[dir] != nil
	}
	_, err := os.Stat(dir)
	return err == nil
}
