package templates

import (
	"bytes"
	"embed"
	"io/fs"
	"path"
	"strings"
	"text/template"
)

//go:embed init
var scaffold embed.FS

// A Project is a service to scaffold.
type Project struct {
	Service string // the first segment of its ids, and an exported Go name
	Path    string // the import path of its main package
}

// App names the service's nodes.
func (p Project) App() string { return strings.ToLower(p.Service) }

// API names the package of its contract.
func (p Project) API() string { return p.App() + "api" }

// Scaffold returns the hand-written files of a new service, by slash-separated path.
func Scaffold(project Project) (map[string][]byte, error) {
	files := make(map[string][]byte)
	return files, fs.WalkDir(scaffold, "init", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		t, err := template.ParseFS(scaffold, name)
		if err != nil {
			return err
		}
		target := strings.TrimSuffix(entry.Name(), ".tmpl")
		if path.Dir(name) == "init/api" {
			target = project.API() + "/" + target
		}
		var content bytes.Buffer
		err = t.Execute(&content, project)
		files[target] = content.Bytes()
		return err
	})
}
