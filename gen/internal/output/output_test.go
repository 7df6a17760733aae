package output_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/matsgen/matsgen/gen/internal/output"
)

func TestWrite(t *testing.T) {
	before := map[string]string{"equal": "same\r\n", "stale": "old", "orphan": "old"}
	tests := map[string]struct {
		last    string
		wantErr bool
		want    map[string]string
	}{
		"creates, replaces and removes":    {"missing", false, map[string]string{"equal": "same\r\n", "stale": "new", "missing": "new"}},
		"a failure midway changes nothing": {strings.Repeat("x", 250), true, before}, // its temporary name is too long
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			t.Setenv("TMPDIR", filepath.Join("not", "used"))
			for name, content := range before {
				if err := os.WriteFile(name, []byte(content), 0o666); err != nil {
					t.Fatal(err)
				}
			}
			equal := stat(t, "equal")

			err := output.Write([]output.File{
				{Path: "equal", Content: []byte("same\n")},
				{Path: "stale", Content: []byte("new")},
				{Path: "orphan"},
				{Path: test.last, Content: []byte("new")},
			})

			if (err != nil) != test.wantErr {
				t.Errorf("got error %v, want one: %t", err, test.wantErr)
			}
			if diff := cmp.Diff(test.want, contents(t)); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
			if now := stat(t, "equal"); !os.SameFile(equal, now) || !now.ModTime().Equal(equal.ModTime()) {
				t.Error("the file that was already right was rewritten")
			}
		})
	}
}

func TestCreateReplacesNothingAndLeavesNoPart(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := output.Create([]output.File{{Path: "mine", Content: []byte("old")}}); err != nil {
		t.Fatal(err)
	}
	err := output.Create([]output.File{{Path: "other", Content: []byte("new")}, {Path: "mine", Content: []byte("new")}})
	if !errors.Is(err, fs.ErrExist) {
		t.Errorf("got error %v, want %v", err, fs.ErrExist)
	}
	if diff := cmp.Diff(map[string]string{"mine": "old"}, contents(t)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func stat(t *testing.T, name string) os.FileInfo {
	t.Helper()
	info, err := os.Stat(name)
	if err != nil {
		t.Fatal(err)
	}
	return info
}

// contents returns every file in the current directory, hidden ones included.
func contents(t *testing.T) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(".")
	if err != nil {
		t.Fatal(err)
	}
	files := make(map[string]string)
	for _, entry := range entries {
		content, err := os.ReadFile(entry.Name())
		if err != nil {
			t.Fatal(err)
		}
		files[entry.Name()] = string(content)
	}
	return files
}
