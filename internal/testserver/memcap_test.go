package testserver_test

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
)

func TestCappedChildCannotAllocatePastItsLimit(t *testing.T) {
	const wanted = "TESTSERVER_ALLOCATE"
	if size, err := strconv.Atoi(os.Getenv(wanted)); err == nil {
		runtime.KeepAlive(make([]byte, size))
		return
	}
	t.Parallel()
	binary := testserver.BinaryWithoutRace(t)
	for size, fits := range map[int]bool{256 << 20: true, testserver.MemoryCap: false} {
		child := testserver.Capped(t.Context(), testserver.MemoryCap, binary, "-test.run=^"+t.Name()+"$")
		child.Env = append(child.Env, wanted+"="+strconv.Itoa(size))
		output, err := child.CombinedOutput()
		if (err == nil) != fits || strings.Contains(string(output), "out of memory") == fits {
			t.Errorf("allocating %d bytes gave %v:\n%.500s", size, err, output)
		}
	}
}
