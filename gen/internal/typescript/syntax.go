package typescript

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
)

var (
	identifier = regexp.MustCompile(`^[A-Za-z_$][\w$]*$`)
	tagStart   = regexp.MustCompile(`(^|\s)@`)
)

// quote returns a string literal. Those of JSON are valid, unlike Go's.
func quote(text string) string {
	literal, _ := json.Marshal(text) // a string always marshals
	return string(literal)
}

// property returns a name as it is declared in an interface, a class or an object.
func property(name string) string {
	if identifier.MatchString(name) {
		return name
	}
	return quote(name)
}

// A file is TypeScript that is being written.
type file struct{ strings.Builder }

func (f *file) printf(format string, args ...any) { fmt.Fprintf(f, format, args...) }

// doc writes a doc comment that text cannot end.
func (f *file) doc(indent, text string) {
	text = strings.ReplaceAll(strings.TrimSpace(text), "*/", `*\/`)
	// In JSDoc, @ begins a tag, and some make the compiler drop or misread what follows.
	text = tagStart.ReplaceAllString(text, `$1\@`)
	lines := strings.Split(text, "\n")
	switch {
	case text == "":
	case len(lines) == 1:
		f.printf("%s/** %s */\n", indent, text)
	default:
		f.printf("%s/**\n", indent)
		for _, line := range lines {
			f.printf("%s%s\n", indent, strings.TrimRight(" * "+line, " "))
		}
		f.printf("%s */\n", indent)
	}
}
