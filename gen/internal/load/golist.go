package load

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/directive"
)

// A listing is what go list says about a package. File names are relative to Dir.
type listing struct {
	ImportPath, Name, Dir string
	Standard, DepOnly     bool

	GoFiles, CgoFiles, InvalidGoFiles, IgnoredGoFiles, TestGoFiles, XTestGoFiles []string

	Module *struct {
		Main             bool
		GoMod, GoVersion string
	}
	Error *struct{ Err string }

	// These are set only for a package that was built.
	Imports []string
	Export  string // empty if it does not compile

	CompiledGoFiles []string // only if asked for
}

// Leaving fields out spares the go command much of its work.
const listingFields = "-json=ImportPath,Name,Dir,Standard,DepOnly,GoFiles,CgoFiles,InvalidGoFiles,IgnoredGoFiles,TestGoFiles,XTestGoFiles,Module,Error"

// find lists packages without following their imports or compiling them.
func (l *Loader) find(ctx context.Context, patterns ...string) ([]*listing, error) {
	return l.list(ctx, []string{"-find", listingFields}, patterns)
}

// build lists packages, and compiles them and their dependencies to export data.
func (l *Loader) build(ctx context.Context, patterns ...string) ([]*listing, error) {
	listed, err := l.list(ctx, []string{"-deps", "-export", listingFields + ",Imports,Export"}, patterns)
	for _, p := range listed {
		if l.built[p.ImportPath] == nil {
			l.built[p.ImportPath] = p
		}
	}
	return slices.DeleteFunc(listed, func(p *listing) bool { return p.DepOnly }), err
}

func (l *Loader) list(ctx context.Context, flags, patterns []string) ([]*listing, error) {
	out, err := l.goCommand(ctx, slices.Concat([]string{"list", "-e", "-pgo=off", "-buildvcs=false"}, flags, l.tagsFlag, []string{"--"}, patterns)...)
	if err != nil {
		return nil, err
	}
	var listed []*listing
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		p := new(listing)
		if err := decoder.Decode(p); err != nil {
			return nil, fmt.Errorf("reading the output of go list: %w", err)
		}
		listed = append(listed, p)
	}
	return listed, nil
}

// addTags merges tags with those in GOFLAGS, which a -tags flag would replace.
func (l *Loader) addTags(ctx context.Context, tags []string) error {
	out, err := l.goCommand(ctx, "env", "GOFLAGS")
	var inherited []string
	for flag := range strings.FieldsSeq(string(out)) {
		if list, ok := strings.CutPrefix(strings.TrimLeft(flag, "-"), "tags="); ok {
			inherited = strings.Split(list, ",")
		}
	}
	l.tagsFlag = []string{"-tags=" + strings.Join(append(inherited, tags...), ",")}
	return err
}

func (l *Loader) goCommand(ctx context.Context, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = l.dir
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		return nil, fmt.Errorf("go %s: %s", args[0], bytes.TrimPrefix(exit.Stderr, []byte("go: ")))
	} else if err != nil {
		return nil, fmt.Errorf("go %s: %w", args[0], err)
	}
	return out, nil
}

// sources includes the files that the go command gave up on, or their directives
// would seem to be gone. A name may occur twice.
func (p *listing) sources() []string { return slices.Concat(p.GoFiles, p.CgoFiles, p.InvalidGoFiles) }

func (p *listing) inWorkspace() bool { return p.Module != nil && p.Module.Main }

// mentionsDirectives also holds if a file cannot be read, so that parsing reports it.
func (p *listing) mentionsDirectives() bool {
	return slices.ContainsFunc(p.sources(), func(name string) bool {
		src, err := os.ReadFile(filepath.Join(p.Dir, name))
		return err != nil || directive.Mentioned(src)
	})
}

// missing returns the go command's complaint about a package without files.
// Its other complaints may be about the old output, and so are ignored.
func (p *listing) missing() error {
	if len(p.sources())+len(p.IgnoredGoFiles)+len(p.TestGoFiles)+len(p.XTestGoFiles) == 0 && p.Error != nil {
		return errors.New(p.Error.Err)
	}
	return nil
}
