package directive

import (
	"go/token"
	"regexp"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/diag"
)

// gap is white space, including the invisible kinds that come with pasted text.
const gap = `[\s\p{Zs}\p{Cf}]*`

// attempt matches the start of a comment that may be meant as a directive. Its
// groups are the colon, if there is one, and the would-be verb.
var attempt = regexp.MustCompile(`/[/*]+` + gap + `(?i:(?:go:|[@+])?mat(?:s|sgen)?)(?:` + gap + `([:：])|[ \t._;-])` + gap + `(\pL*)`)

// Mentioned reports whether src might hold a directive. It is far cheaper than parsing.
func Mentioned(src []byte) bool {
	for _, match := range attempt.FindAllSubmatch(src, -1) {
		if len(match[1]) > 0 || diag.Nearest(string(match[2]), verbs()) != "" {
			return true
		}
	}
	return false
}

// misspelled reports a comment that was meant as a directive. Ignoring it
// would silently drop a reply type or a stage.
func misspelled(pos token.Position, comment string, problems *diag.List) (Directive, bool) {
	if start, verb := intended(comment); verb != "" && !strings.HasPrefix(comment, prefix+string(verb)) {
		problems.Addf(pos, "%q is not a directive; write %s%s, in lower case and without spaces", start, prefix, verb)
		return Directive{Verb: verb, Pos: pos}, true
	}
	if strings.HasPrefix(comment, prefix) {
		word := strings.Fields(comment)[0]
		problems.Addf(pos, "unknown directive %q%s; use one of %s", word, diag.DidYouMean(word[len(prefix):], verbs()), strings.Join(verbs(), ", "))
	}
	return Directive{}, false
}

// intended returns the verb that the start of a comment was meant to be, if any.
func intended(comment string) (start string, verb Verb) {
	match := attempt.FindStringSubmatch(comment)
	if match == nil || !strings.HasPrefix(comment, match[0]) {
		return "", ""
	}
	start, colon, word := match[0], match[1] != "", strings.ToLower(match[2])
	verb = Verb(diag.Nearest(word, verbs()))
	switch {
	case verb == "":
		return "", ""
	case string(verb) == word && colon:
		return start, verb
	case verb == Import || verb == Breaks || strings.HasPrefix(start, prefix):
		return "", ""
	}
	// This much could be prose, unless the rest fits the verb too.
	var mistakes diag.List
	Parse(token.Position{}, prefix+string(verb)+" "+strings.TrimSuffix(comment[len(start):], "*/"), &mistakes)
	if len(mistakes) > 0 {
		return "", ""
	}
	return start, verb
}
