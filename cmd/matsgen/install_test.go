package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

const (
	modulePath = "github.com/matsgen/matsgen"
	checkout   = "../.."
)

// TestNewModuleInstallsGeneratesAndRuns does what a new user does, against a
// snapshot of the working tree.
func TestNewModuleInstallsGeneratesAndRuns(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the generator and a program in two new modules")
	}
	// The versions differ, so that neither route is served from the other's download.
	const gitVersion, zipVersion = "v0.0.1", "v0.0.2"
	proxy, snapshot := publish(t, zipVersion)

	// The user's module cache is only read, as a proxy for the dependencies.
	// The made-up versions go to a cache that ends with the test.
	user := shell{dir: snapshot}
	user.run(t, "go", "mod", "download")
	downloads := filepath.Join(user.run(t, "go", "env", "GOMODCACHE"), "cache", "download")
	env := []string{
		"GOMODCACHE=" + t.TempDir(),
		// With -trimpath the build cache hits, though the module cache is new. No other
		// build shares those entries, and they take half the time without optimizing.
		"GOFLAGS=-trimpath '-gcflags=all=-N -l -dwarf=false' '-ldflags=-s -w' -modcacherw -buildvcs=false",
		"GOPROXY=" + fileURL(downloads),
		"GOSUMDB=off", "GONOPROXY=none", "GOWORK=off", "GOTOOLCHAIN=local",
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull,
	}

	t.Run("from a git URL", func(t *testing.T) {
		if _, err := exec.LookPath("git"); err != nil {
			t.Skip("git is not installed")
		}
		repo := shell{dir: snapshot, env: env}
		repo.run(t, "git", "init")
		repo.run(t, "git", "add", ".")
		repo.run(t, "git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "Snapshot")
		repo.run(t, "git", "tag", gitVersion)
		useInNewModule(t, gitVersion, slices.Concat(env, []string{
			"GONOPROXY=" + modulePath,
			"GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url." + fileURL(snapshot) + ".insteadOf",
			"GIT_CONFIG_VALUE_0=https://" + modulePath,
		}))
	})
	t.Run("from a module zip", func(t *testing.T) {
		useInNewModule(t, zipVersion, slices.Concat(env, []string{"GOPROXY=" + fileURL(proxy) + "," + fileURL(downloads)}))
	})
}

func useInNewModule(t *testing.T, version string, env []string) {
	t.Helper()
	app := shell{dir: t.TempDir(), env: env}
	must(t, os.CopyFS(app.dir, os.DirFS(checkout+"/testdata/install")))
	app.run(t, "go", "mod", "init", "example.com/app")
	app.run(t, "go", "get", "-tool", modulePath+"/cmd/matsgen@"+version)
	app.run(t, "go", "generate", ".")
	app.run(t, "go", "get", ".")
	if got, want := app.run(t, "go", "run", "."), "Hello, ADA! (saved: Ada)"; got != want {
		t.Errorf("the program printed %q, want %q", got, want)
	}
	app.run(t, "go", "tool", "matsgen", "init", "greeter") // with imports that go.mod lacks
	app.run(t, "go", "tool", "matsgen", "check", "./...")
}

// publish puts the working tree in a file proxy, and unpacks a copy of it.
func publish(t *testing.T, version string) (proxy, snapshot string) {
	t.Helper()
	proxy, snapshot = t.TempDir(), t.TempDir()
	release := module.Version{Path: modulePath, Version: version}
	var archive bytes.Buffer
	must(t, zip.CreateFromDir(&archive, release, checkout))
	goMod, err := os.ReadFile(checkout + "/go.mod")
	must(t, err)

	dir := filepath.Join(proxy, modulePath, "@v")
	must(t, os.MkdirAll(dir, 0o777))
	for name, content := range map[string][]byte{
		"list":            []byte(version + "\n"),
		version + ".info": []byte(`{"Version":"` + version + `"}`),
		version + ".mod":  goMod,
		version + ".zip":  archive.Bytes(),
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o666))
	}
	must(t, zip.Unzip(snapshot, release, filepath.Join(dir, version+".zip")))
	// In a linked worktree, .git is a file, which the archive keeps. It would point git at the real repository.
	must(t, os.RemoveAll(filepath.Join(snapshot, ".git")))
	return proxy, snapshot
}

// A shell runs commands in a directory, with additions to the environment.
type shell struct {
	dir string
	env []string
}

// run returns the command's standard output.
func (s shell) run(t *testing.T, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir = s.dir
	// Under a git hook, variables such as GIT_DIR would point git at the real checkout.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_") })
	cmd.Env = append(cmd.Env, s.env...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func fileURL(path string) string {
	return "file:///" + strings.TrimPrefix(filepath.ToSlash(path), "/")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
