// Package printable makes a message's text safe to show, in a terminal, in a log or
// on a page.
package printable

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Cut returns text as valid UTF-8. If that is longer than limit bytes, it is cut
// between two runes, and … marks the place.
func Cut(text string, limit int) string {
	if len(text) > limit {
		for n := 1; n < utf8.UTFMax && limit > 0 && !utf8.RuneStart(text[limit]); n++ {
			limit--
		}
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(text, "?")
}

// Escape spells out each rune that could act on a terminal, hide, or reorder its
// neighbors, except those in keep. What is not UTF-8 becomes U+FFFD.
func Escape(text, keep string, spell func(rune) string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) || strings.ContainsRune(keep, r) {
			out.WriteRune(r)
		} else {
			out.WriteString(spell(r))
		}
	}
	return out.String()
}

// Key puts quotes around a key that begins or ends with white space, which would look like the
// key without it. One that begins with a quote gets them too, so that they are never ambiguous.
func Key(key string) string {
	if key != strings.TrimSpace(key) || strings.HasPrefix(key, `"`) {
		return `"` + key + `"`
	}
	return key
}

// Go spells a rune as a Go string does.
func Go(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") }

// JSON spells a rune as a JSON string does.
func JSON(r rune) (text string) {
	for _, unit := range utf16.Encode([]rune{r}) {
		text += fmt.Sprintf(`\u%04x`, unit)
	}
	return text
}
