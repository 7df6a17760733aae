package diag

import (
	"go/token"
	"path/filepath"
	"slices"
	"testing"
)

func TestSortedIsRelativeInSourceOrderAndWithoutRepeats(t *testing.T) {
	dir := t.TempDir()
	at := func(name string, line int) token.Position {
		return token.Position{Filename: filepath.Join(dir, name), Line: line, Column: 1}
	}
	var list List
	list.Addf(at("b.go", 1), "third")
	list.Addf(at("a.go", 10), "second")
	list.Addf(at("a.go", 9), "first")
	list.Addf(at("b.go", 1), "third")

	var got []string
	for _, d := range list.Sorted(dir) {
		got = append(got, d.String())
	}
	if want := []string{"a.go:9:1: first", "a.go:10:1: second", "b.go:1:1: third"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDidYouMean(t *testing.T) {
	candidates := []string{"request", "reply", "state", "stage"}
	for word, want := range map[string]string{
		"reqest": " (did you mean request?)",
		"REPLY":  " (did you mean reply?)",
		"stake":  " (did you mean stage?)", // a tie goes to the first in the alphabet
		"state":  "",
		"topic":  "",
		"":       "",
	} {
		if got := DidYouMean(word, candidates); got != want {
			t.Errorf("%q: got %q, want %q", word, got, want)
		}
	}
}
