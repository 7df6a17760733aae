package breaking

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/mod/modfile"

	"github.com/matsgen/matsgen/gen/internal/lock"
)

// regenerateLocks replaces the locks of the directories with what today's generator makes
// of the commit's source. The first release wrote locks without constants and marshalers.
// The locks of a module that cannot be loaded stay, and the error says why.
func (b *Baseline) regenerateLocks(ctx context.Context, dirs []string, generate Generator) (failure error) {
	temp, err := os.MkdirTemp("", "matsgen-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp) //nolint:errcheck // the comparison does not depend on it
	top := filepath.Join(realPath(temp), "tree")
	if err := b.repo.export(ctx, b.commit, top, filepath.Join(temp, "index")); err != nil {
		return err
	}
	for dir := range b.modules {
		if err := b.anchorReplacements(dir, top); err != nil {
			return err
		}
	}
	patterns := make(map[string][]string) // by the directory of their module
	for _, dir := range dirs {
		if module := b.moduleOf(dir).dir; module != "" {
			patterns[module] = append(patterns[module], rebase(dir, b.repo.top, top))
		}
	}
	for _, module := range slices.Sorted(maps.Keys(patterns)) {
		files, err := generate(ctx, rebase(module, b.repo.top, top), patterns[module])
		if err != nil {
			failure = err
			continue
		}
		for _, file := range files {
			if filepath.Base(file.Path) == lock.FileName && file.Content != nil {
				b.locks[rebase(filepath.Dir(file.Path), top, b.repo.top)] = file.Content
			}
		}
	}
	return failure
}

// anchorReplacements keeps the copy of a module's go.mod, under top, pointing to the
// directories outside the repository that it names.
func (b *Baseline) anchorReplacements(dir, top string) error {
	name := filepath.Join(rebase(dir, b.repo.top, top), "go.mod")
	content, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	file, err := modfile.Parse(name, content, nil)
	if err != nil {
		return nil //nolint:nilerr // the go command reports it, if the module is needed
	}
	for _, r := range file.Replace {
		target := filepath.Join(dir, r.New.Path)
		if r.New.Version == "" && !filepath.IsAbs(r.New.Path) && !b.repo.holds(target) {
			_ = file.AddReplace(r.Old.Path, r.Old.Version, target, "") // it never fails
		}
	}
	return os.WriteFile(name, modfile.Format(file.Syntax), 0o600)
}

// rebase returns the path that is to one directory as path is to the other.
func rebase(path, from, to string) string {
	relative, _ := filepath.Rel(from, path) // both are absolute
	return filepath.Join(to, relative)
}
