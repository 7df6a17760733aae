package gen

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"github.com/matsgen/matsgen/gen/model"
	"github.com/matsgen/matsgen/templates"
)

// serviceName suits an id, a Go name, a package and the name of a node alike.
var serviceName = regexp.MustCompile(`^[A-Z][A-Za-z0-9]{0,47}$`)

// Scaffold returns the hand-written files of a new service in dir, which must be
// in a module and have no Go files. The default for service is dir's own name.
func Scaffold(dir, service string) ([]File, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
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
	project := templates.Project{Path: importPath, Service: model.GoName(cmp.Or(service, filepath.Base(dir)))}
	if !serviceName.MatchString(project.Service) {
		return nil, fmt.Errorf("%q cannot name a service; give -service up to 48 ASCII letters and digits, beginning with a letter", project.Service)
	}
	contents, err := templates.Scaffold(project)
	if err != nil {
		return nil, err
	}
	var files []File
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		file := File{Path: filepath.Join(dir, name), Content: contents[name]}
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
