package admin

import (
	"cmp"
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

// GroupLetters returns the letters' groups, largest first.
func GroupLetters(letters []Letter) []Group {
	groups, places := []Group{}, map[string]int{}
	for _, l := range letters {
		if _, known := places[l.Group]; !known {
			places[l.Group] = len(groups)
			groups = append(groups, groupOf(&l))
		}
		groups[places[l.Group]].add(&l)
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(b.Count, a.Count) })
	return groups
}

func groupOf(l *Letter) Group {
	return Group{ID: l.Group, Stage: l.Stage, Reason: l.Reason, Pattern: pattern(l.Error)}
}

func (g *Group) add(l *Letter) {
	g.Count++
	if !l.At.IsZero() && (g.First.IsZero() || l.At.Before(g.First)) {
		g.First = l.At
	}
	if l.At.After(g.Last) {
		g.Last = l.At
	}
}

// A Cause is a group within an [Index].
type Cause struct {
	Group
	// Letters are its part of [Index.Letters].
	Letters []*Letter `json:"-"`

	common []string
}

func newCause(l *Letter) *Cause {
	return &Cause{Group: groupOf(l), common: strings.Fields(headline(l.Error))}
}

func (c *Cause) add(l *Letter) {
	c.Group.add(l)
	i := 0
	for word := range strings.FieldsSeq(headline(l.Error)) {
		if i == len(c.common) {
			c.common = append(c.common, "…")
		} else if word != c.common[i] {
			c.common[i] = "…"
		}
		i++
	}
	for ; i < len(c.common); i++ {
		c.common[i] = "…"
	}
}

// Text is the errors' first line, with … for the words that differ. Unlike the pattern,
// it keeps the numbers that all the letters share, such as a status code.
func (c *Cause) Text() string { return strings.Join(c.common, " ") }

func headline(text string) string {
	text, _, _ = strings.Cut(text, "\n")
	if len(text) > maxPattern {
		return printable.Cut(text, maxPattern)
	}
	return text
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
