package admin

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/matsgen/matsgen/runtime/printable"
)

// A Group is the letters that died of one cause.
type Group struct {
	// ID is 16 hex digits, and the same in every listing.
	ID     string `json:"id"`
	Stage  string `json:"stage"`
	Reason string `json:"reason"`
	// Pattern is the error's first line, with # for each word that holds a digit.
	Pattern string    `json:"pattern"`
	Count   int       `json:"count"`
	First   time.Time `json:"first,omitzero"`
	Last    time.Time `json:"last,omitzero"`
}

// A Cause is a group with its letters.
type Cause struct {
	Group
	// Letters are fewer than Count if an [Index] had no room for them.
	Letters []*Letter `json:"-"`

	common []string
}

// GroupLetters returns the letters' causes, largest first.
func GroupLetters(letters []Letter) []*Cause {
	all := causes{}
	for i := range letters {
		all.add(&letters[i], true)
	}
	return all.sorted()
}

// causes are by their ID.
type causes map[string]*Cause

func (all causes) add(l *Letter, listed bool) {
	c := all[l.Group]
	if c == nil {
		c = &Cause{Group: Group{ID: l.Group, Stage: l.Stage, Reason: l.Reason, Pattern: pattern(l.Error)}}
		all[l.Group], c.common = c, strings.Fields(headline(l.Error))
	}
	if c.Count++; listed {
		c.Letters = append(c.Letters, l)
	}
	if !l.At.IsZero() && (c.First.IsZero() || l.At.Before(c.First)) {
		c.First = l.At
	}
	if l.At.After(c.Last) {
		c.Last = l.At
	}
	c.keepCommon(strings.Fields(headline(l.Error)))
}

func (all causes) sorted() []*Cause {
	for _, c := range all {
		slices.SortFunc(c.Letters, (*Letter).Compare)
	}
	return slices.SortedFunc(maps.Values(all), func(a, b *Cause) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.ID, b.ID)) })
}

func (c *Cause) keepCommon(words []string) {
	for i := range max(len(words), len(c.common)) {
		if i == len(c.common) {
			c.common = append(c.common, "…")
		} else if i >= len(words) || words[i] != c.common[i] {
			c.common[i] = "…"
		}
	}
}

// Text is the errors' first line, with … for the words that differ. Unlike the pattern,
// it keeps the numbers that all the letters share, such as a status code.
func (c *Cause) Text() string { return strings.Join(c.common, " ") }

func headline(text string) string {
	text, _, _ = strings.Cut(text, "\n")
	return printable.Cut(text, maxPattern)
}

const maxPattern = 300

// pattern leaves out what differs between letters of one cause: ids, amounts,
// addresses and the stack.
func pattern(text string) string {
	text, _, _ = strings.Cut(text, "\n")
	var out strings.Builder
	for text != "" && out.Len() <= maxPattern {
		end := strings.IndexFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_' })
		if end < 0 {
			end = len(text)
		}
		word := text[:max(end, 1)]
		text = text[len(word):]
		if strings.ContainsAny(word, "0123456789") {
			word = "#"
		}
		out.WriteString(word)
	}
	return printable.Cut(out.String(), maxPattern)
}
