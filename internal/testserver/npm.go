package testserver

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// NodeModules returns the directory of the npm packages that the script .ci/install-NAME installs.
func NodeModules(t testing.TB, name string) string {
	t.Helper()
	home, _ := os.UserHomeDir()
	dir := filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "matsgen", name)
	if _, err := os.Stat(filepath.Join(dir, "installed")); err != nil {
		Require(t, fmt.Errorf("the npm packages for %s are %w; run .ci/install-%[1]s", name, ErrNotInstalled))
	}
	return filepath.Join(dir, "node_modules")
}
