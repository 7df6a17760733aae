package codegen_test

import (
	"os/exec"
	"strings"
	"testing"

	_ "github.com/matsgen/matsgen/runtime/mats" // A change to it must run this test again.
)

func TestTheFirstErrorInStaleOutputSaysToGenerateAgain(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "build", "./testdata/stale").CombinedOutput()
	_, errors, _ := strings.Cut(string(output), "stale.go:")
	if first, _, _ := strings.Cut(errors, "\n"); err == nil || !strings.Contains(first, "run go generate again") {
		t.Errorf("the build gave %v:\n%s", err, output)
	}
}
