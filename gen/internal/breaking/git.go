package breaking

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/load"
	"github.com/matsgen/matsgen/gen/internal/lock"
)

// A repository is a git working tree. No method starts more than two processes.
type repository struct {
	dir, top string // absolute, and free of symbolic links
	shallow  bool
	env      []string // added to git's environment
}

func openRepository(ctx context.Context, dir string) (*repository, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	r := &repository{dir: realPath(dir), top: dir}
	out, err := r.git(ctx, "", "rev-parse", "--is-shallow-repository", "--show-toplevel")
	if err != nil {
		return nil, fmt.Errorf("the old contracts are read from git: %w", err)
	}
	shallow, top, _ := strings.Cut(strings.TrimSuffix(out, "\n"), "\n")
	r.shallow, r.top = shallow == "true", realPath(filepath.FromSlash(top))
	return r, nil
}

// errNo is git's quiet answer that it found nothing.
var errNo = errors.New("git found nothing")

func (r *repository) git(ctx context.Context, stdin string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = r.top, strings.NewReader(stdin), &stderr
	cmd.Env = append(cmd.Environ(), r.env...)
	out, err := cmd.Output()
	switch exit, exited := errors.AsType[*exec.ExitError](err); {
	case err == nil:
		return string(out), nil
	case exited && exit.ExitCode() == 1 && stderr.Len() == 0:
		return "", errNo
	case stderr.Len() > 0:
		return "", fmt.Errorf("git %s: %s", args[0], strings.TrimPrefix(strings.TrimSpace(stderr.String()), "fatal: "))
	}
	return "", err
}

// resolve returns the id of the commit, which is all that later commands get to see of ref.
func (r *repository) resolve(ctx context.Context, ref string) (string, error) {
	if ref == "" || ref[0] == '-' || ref[0] == '^' {
		return "", fmt.Errorf("%q is not a git ref; name a branch, a tag or a commit", ref)
	}
	out, err := r.git(ctx, "", "rev-parse", "--verify", "--quiet", ref+"^{commit}")
	switch {
	case errors.Is(err, errNo) && r.shallow:
		return "", fmt.Errorf("%q is not in this shallow clone; fetch it, or clone the whole history (fetch-depth: 0 for actions/checkout)", ref)
	case errors.Is(err, errNo):
		return "", fmt.Errorf("%q is not a commit in this repository; correct it, or fetch it first", ref)
	}
	return strings.TrimSpace(out), err
}

// hasDivergedFrom reports whether commit is known not to be an ancestor of HEAD.
func (r *repository) hasDivergedFrom(ctx context.Context, commit string) bool {
	_, err := r.git(ctx, "", "merge-base", "--is-ancestor", commit, "HEAD")
	return errors.Is(err, errNo) && !r.shallow
}

// lockDir returns the absolute directory of a file, if it is a lock of this
// repository's own. Vendoring copies locks too.
func (r *repository) lockDir(name string) (string, bool) {
	return r.dirOf(name), path.Base(name) == lock.FileName && !strings.Contains("/"+path.Dir(name), "/vendor/")
}

// dirOf returns the absolute directory of a file that git has named.
func (r *repository) dirOf(name string) string {
	return filepath.Join(r.top, filepath.FromSlash(path.Dir(name)))
}

// namesAt returns the names of a commit's regular files.
func (r *repository) namesAt(ctx context.Context, commit string) (names []string, err error) {
	tree, err := r.git(ctx, "", "ls-tree", "-r", "-z", commit)
	for entry := range strings.SplitSeq(tree, "\x00") {
		if info, name, _ := strings.Cut(entry, "\t"); strings.HasPrefix(info, "100") { // MODE TYPE ID, tab, NAME
			names = append(names, name)
		}
	}
	return names, err
}

// locksAt returns the contents of the locks and go.mod files among a commit's files, by directory.
func (r *repository) locksAt(ctx context.Context, commit string, all []string) (locks, goMods map[string][]byte, err error) {
	var names []string
	for _, name := range all {
		if _, ok := r.lockDir(name); ok || path.Base(name) == "go.mod" {
			names = append(names, name)
		}
	}
	files, err := r.filesAt(ctx, commit, names)
	locks, goMods = make(map[string][]byte), make(map[string][]byte)
	for name, content := range files {
		if dir, ok := r.lockDir(name); ok {
			locks[dir] = content
		} else {
			goMods[dir] = content
		}
	}
	return locks, goMods, err
}

// filesAt returns the contents of a commit's files, by name.
func (r *repository) filesAt(ctx context.Context, commit string, names []string) (map[string][]byte, error) {
	// The request has a line for each, and no import path has a line break.
	names = slices.DeleteFunc(names, func(name string) bool { return strings.Contains(name, "\n") })
	var request strings.Builder
	for _, name := range names {
		fmt.Fprintf(&request, "%s:%s\n", commit, name)
	}
	blobs, err := r.git(ctx, request.String(), "cat-file", "--batch=%(objectsize)")
	if err != nil {
		return nil, err
	}
	files := make(map[string][]byte, len(names))
	for _, name := range names {
		header, rest, _ := strings.Cut(blobs, "\n")
		size, err := strconv.Atoi(header)
		if err != nil || size >= len(rest) {
			return nil, fmt.Errorf("git cannot read %s at %s (%s); fetch that commit in full", name, commit, header)
		}
		files[name], blobs = []byte(rest[:size]), rest[size+1:]
	}
	return files, nil
}

// export writes a commit's files to dir. It uses an index file of its own, and so
// leaves the repository as it is.
func (r *repository) export(ctx context.Context, commit, dir, index string) error {
	apart := *r
	apart.env = []string{"GIT_INDEX_FILE=" + index, "GIT_LFS_SKIP_SMUDGE=1"}
	_, err := apart.git(ctx, "", "read-tree", commit)
	if err == nil {
		_, err = apart.git(ctx, "", "checkout-index", "--all", "--prefix="+filepath.ToSlash(dir)+"/")
	}
	return err
}

// lockDirs returns the directories of the working tree that may have a lock.
func (r *repository) lockDirs(ctx context.Context) ([]string, error) {
	names, err := r.git(ctx, "", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", "*"+lock.FileName)
	var dirs []string
	for name := range strings.SplitSeq(names, "\x00") {
		if dir, ok := r.lockDir(name); ok {
			dirs = append(dirs, dir)
		}
	}
	return dirs, err
}

// workingTree stands for the files on disk, in place of a commit.
const workingTree = "--untracked"

// grep returns the names of a commit's Go files that contain any of the texts.
func (r *repository) grep(ctx context.Context, commit string, texts ...string) ([]string, error) {
	args := []string{"grep", "-l", "-z", "--no-color", "-F"}
	for _, text := range texts {
		args = append(args, "-e", text)
	}
	out, err := r.git(ctx, "", append(args, commit, "--", "*.go", ":!*_test.go", ":!*/"+load.OutputName, ":(exclude,glob)**/vendor/*/**")...)
	if errors.Is(err, errNo) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return strings.Split(strings.TrimSuffix(strings.ReplaceAll(out, commit+":", ""), "\x00"), "\x00"), nil
}

// sourcesWith returns the Go files of a commit that contain any of the texts, by name.
func (r *repository) sourcesWith(ctx context.Context, commit string, texts ...string) (map[string][]byte, error) {
	names, err := r.grep(ctx, commit, texts...)
	if len(names) == 0 {
		return nil, err
	}
	if commit != workingTree {
		return r.filesAt(ctx, commit, names)
	}
	files := make(map[string][]byte, len(names))
	for _, name := range names {
		if files[name], err = os.ReadFile(filepath.Join(r.top, filepath.FromSlash(name))); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// holds reports whether dir is in this repository, and not in one within it.
func (r *repository) holds(dir string) bool {
	for ; dir != r.top; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil || dir == filepath.Dir(dir) {
			return false
		}
	}
	return true
}
