package testserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"testing"
)

// MemoryCap is the address space, in bytes, that tests allow a node. A Go program
// reserves about half of it before it has allocated anything.
const MemoryCap = 2_500_000 << 10

// Capped returns a command that runs a program in at most limit bytes of address
// space, as under `ulimit -v`. The process is the program itself, so signals reach
// it. Append to the command's Env rather than replacing it.
func Capped(ctx context.Context, limit int64, program string, args ...string) *exec.Cmd {
	shell := []string{"-c", `ulimit -v "$0" && exec "$@"`, strconv.FormatInt(limit>>10, 10), program}
	cmd := exec.CommandContext(ctx, "/bin/sh", append(shell, args...)...)
	// The C library reserves 64 MiB for each of up to eight arenas a core, and a
	// stack for each thread, which would make the result depend on the machine.
	cmd.Env = append(os.Environ(), "MALLOC_ARENA_MAX=1", "GOMAXPROCS=4")
	return cmd
}

// building makes builds take turns, so that the second finds the first in the build cache.
var building sync.Mutex

// BinaryWithoutRace returns the path of the running test binary, built without the
// race detector, which reserves terabytes and so cannot start under [Capped]. The
// test must be in its package's directory.
func BinaryWithoutRace(t testing.TB) string {
	t.Helper()
	if info, ok := debug.ReadBuildInfo(); ok && !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		self, err := os.Executable()
		Require(t, err)
		return self
	}
	building.Lock()
	defer building.Unlock()
	binary := filepath.Join(t.TempDir(), "capped.test")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-race=false", "-vet=off", "-ldflags=-s -w", "-o", binary, ".")
	if output, err := build.CombinedOutput(); err != nil {
		Require(t, fmt.Errorf("build the tests without the race detector: %w\n%s", err, output))
	}
	return binary
}
