package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"
	"time"
)

const (
	modulePath = "github.com/matsgen/matsgen"
	services   = 50 // each is two packages
)

//go:embed module.tmpl
var source string

var files = template.Must(template.New("").Parse(source))

// A service has contracts in one package and handlers in another. Half of its
// endpoints have one stage, and the others call the next service.
type service struct{ N, Next, Pairs int }

// writeModule makes a git repository with a module whose output is up to date.
func writeModule(dir string, endpoints int, matsgen string) error {
	contents, err := moduleFiles()
	if err != nil {
		return err
	}
	for n := range services {
		for _, kind := range []string{"api", "service"} {
			var src bytes.Buffer
			if err := files.ExecuteTemplate(&src, kind, service{n, (n + 1) % services, endpoints / services / 2}); err != nil {
				return err
			}
			contents[fmt.Sprintf("%s%d/%[1]s.go", kind, n)] = src.Bytes()
		}
	}
	for name, content := range contents {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(name, content, 0o666); err != nil {
			return err
		}
	}
	for _, args := range [][]string{
		{matsgen, "./..."},
		{"git", "init"},
		{"git", "add", "."},
		{"git", "-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "commit.gpgSign=false", "commit", "-m", "Baseline"},
	} {
		if _, err := (program{dir: dir, args: args}).run(); err != nil {
			return err
		}
	}
	time.Sleep(2 * time.Second) // the go command indexes no file that is younger
	return nil
}

// moduleFiles returns a go.mod and go.sum that require this checkout and all that it does.
func moduleFiles() (map[string][]byte, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", modulePath).Output()
	if err != nil {
		return nil, fmt.Errorf("finding the checkout, in which this must run: %w", err)
	}
	checkout := strings.TrimSpace(string(out))
	goMod, err := os.ReadFile(filepath.Join(checkout, "go.mod"))
	if err != nil {
		return nil, err
	}
	goMod = bytes.Replace(goMod, []byte(modulePath), []byte("example.com/bench"), 1)
	goMod = fmt.Appendf(goMod, "\nrequire %s v0.0.0\n\nreplace %[1]s => %q\n", modulePath, checkout)
	goSum, err := os.ReadFile(filepath.Join(checkout, "go.sum"))
	return map[string][]byte{"go.mod": goMod, "go.sum": goSum}, err
}
