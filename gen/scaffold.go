package gen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"github.com/matsgen/matsgen/gen/internal/diag"
	"github.com/matsgen/matsgen/gen/internal/model"
	"github.com/matsgen/matsgen/gen/internal/output"
	"github.com/matsgen/matsgen/templates"
)

// serviceName suits an id, a Go name, a package and the name of a node alike.
var serviceName = regexp.MustCompile(`^[A-Z][A-Za-z0-9]{0,47}$`)

// A Service is one that [Scaffold] has written. Its paths are relative to the
// current directory.
type Service struct {
	Dir    string
	Files  []string
	Config Config // selects its packages
}

// Scaffold writes the hand-written files of a new service in dir, which must be
// in a module and have no Go files. The default for name is dir's own name.
func Scaffold(dir, name string, store templates.Store) (*Service, error) {
	if !slices.Contains([]templates.Store{templates.SQLite, templates.Postgres, templates.Pgx}, store) {
		return nil, fmt.Errorf("unknown store %q; give -store sqlite, postgres or pgx", store)
	}
	current, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	files, err := serviceFiles(dir, name, store)
	if err != nil {
		return nil, err
	}
	paths, err := create(current, files)
	if err != nil {
		return nil, err
	}
	config := Config{Dir: dir}
	for _, file := range files {
		config.Patterns = append(config.Patterns, filepath.Dir(file.Path))
	}
	return &Service{Dir: diag.Relative(current, dir), Files: paths, Config: config}, nil
}

// AddImports adds what the service imports to go.mod, and sends the go command's
// messages to log. Until then, the go command lists none of its packages.
func (s *Service) AddImports(ctx context.Context, log io.Writer) error {
	get := exec.CommandContext(ctx, "go", append([]string{"get", "-t"}, s.Config.Patterns...)...)
	get.Dir, get.Stderr = s.Config.Dir, log
	if err := get.Run(); err != nil {
		return fmt.Errorf("adding the service's imports to go.mod: %w; add them, and then run matsgen ./... to finish", err)
	}
	return nil
}

func serviceFiles(dir, service string, store templates.Store) ([]output.File, error) {
	importPath, err := importPathOf(dir)
	if err != nil {
		return nil, err
	}
	if err := module.CheckImportPath(importPath); err != nil {
		return nil, fmt.Errorf("%w; choose another directory", err)
	}
	if strings.Contains(importPath+"/", "/vendor/") {
		return nil, errors.New("the packages in a vendor directory cannot import each other by their paths; choose another directory")
	}
	project := templates.Project{Path: importPath, Service: model.GoName(cmp.Or(service, filepath.Base(dir))), Store: store}
	if !serviceName.MatchString(project.Service) {
		return nil, fmt.Errorf("%q cannot name a service; give -service up to 48 ASCII letters and digits, beginning with a letter", project.Service)
	}
	contents, err := templates.Scaffold(project)
	if err != nil {
		return nil, err
	}
	var files []output.File
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		file := output.File{Path: filepath.Join(dir, name), Content: contents[name]}
		if err := hasNoGoFiles(filepath.Dir(file.Path)); err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

func hasNoGoFiles(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.HasSuffix(e.Name(), ".go") }) {
		return fmt.Errorf("%s has Go files already; name a new directory", dir)
	}
	return err
}

// importPathOf does without the go command, which knows no directory that has no files yet.
func importPathOf(dir string) (string, error) {
	goMod, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	if !errors.Is(err, fs.ErrNotExist) {
		return modfile.ModulePath(goMod), err
	}
	if filepath.Dir(dir) == dir {
		return "", errors.New("the directory is in no module; make one with go mod init")
	}
	parent, err := importPathOf(filepath.Dir(dir))
	return path.Join(parent, filepath.Base(dir)), err
}
