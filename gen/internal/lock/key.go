package lock

import (
	"fmt"
	"slices"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// This file writes and reads what format 3 added.

// key returns the line of an endpoint's key, or nothing if it has none.
func (w *writer) key(k *model.Key) string {
	if k == nil {
		return ""
	}
	w.version = max(w.version, 3)
	var options []string
	if k.Unique {
		options = append(options, "unique")
	}
	return fmt.Sprintf("\tkey %s %s%s\n", word(k.Name), KeyKind(k), w.options(options))
}

// KeyKind returns "string" or "integer". The size of an integer makes no
// difference to which flow it names.
func KeyKind(k *model.Key) string {
	if k.IsString() {
		return "string"
	}
	return "integer"
}

func parseKey(line string) (*model.Key, error) {
	name, rest := cutWord(line)
	kind, options := cutOptions(rest)
	basic := map[string]string{"string": "string", "integer": "int64"}[kind]
	unique := slices.Equal(options, []string{"unique"})
	if name == "" || basic == "" || len(options) > 0 && !unique {
		return nil, errSyntax
	}
	return &model.Key{Name: name, Basic: basic, Unique: unique}, nil
}
