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
	Store   Store
}

// A Store is a service's database, and the library that its stages reach it with.
type Store string

// Each is the word that matsgen init takes.
const (
	SQLite   Store = "sqlite"   // with sqlx
	Postgres Store = "postgres" // with sqlx
	Pgx      Store = "pgx"      // on PostgreSQL
)

// SQLite reports whether the database is SQLite. Otherwise it is PostgreSQL.
func (p Project) SQLite() bool { return p.Store == SQLite }

// Pgx reports whether the stages use pgx. Otherwise they use sqlx.
func (p Project) Pgx() bool { return p.Store == Pgx }

// DatabaseSetting names the environment variable that locates the database.
func (p Project) DatabaseSetting() string {
	if p.SQLite() {
		return "DATABASE_FILE"
	}
	return "DATABASE_URL"
}

// DatabaseExample shows a value for that variable.
func (p Project) DatabaseExample() string {
	if p.SQLite() {
		return p.App() + ".db"
	}
	return "postgres://USER:PASSWORD@localhost/" + p.App()
}

// App names the service's nodes.
func (p Project) App() string { return strings.ToLower(p.Service) }

// API names the package of its contract.
func (p Project) API() string { return p.App() + "api" }

// Scaffold returns the hand-written files of a new service, by slash-separated path.
// A template that comes out empty is not for this project.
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
		if content.Len() > 0 {
			files[target] = content.Bytes()
		}
		return err
	})
}
