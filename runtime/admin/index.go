package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/matsgen/matsgen/runtime/printable"
)

const (
	// indexBytes bounds an index. Once half is used, it keeps only the first line of an error.
	indexBytes = 64 << 20
	// The overheads are roughly what each costs besides the texts of its headers.
	letterOverhead = 320
	causeOverhead  = 1 << 10
	// spareBytes are for the causes of the letters that an index has no room for.
	spareBytes = 4 << 20
)

// A Query chooses the letters that pass all of its fields that are set.
type Query struct {
	// Text is sought, in any case, in a letter's trace id, error, stage, reason and ids,
	// and in who muted it and why.
	Text string
	// Group is a [Group.ID].
	Group string
	// IDs are values of [Letter.ID]. Each chooses one letter, so two copies take it twice.
	IDs []string
}

// matcher serves for one pass through the letters.
func (q Query) matcher() func(*Letter) bool {
	words, wanted := strings.Fields(strings.ToLower(q.Text)), copiesOf(q.IDs)
	phrase := strings.Join(words, " ")
	holds := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool {
			text = strings.ToLower(text)
			// A page shows any run of white space as one space, and people copy from it.
			return strings.Contains(text, phrase) || !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) &&
				strings.Contains(strings.Join(strings.Fields(text), " "), phrase)
		})
	}
	return func(l *Letter) bool {
		matches := (q.Group == "" || l.Group == q.Group) && (len(q.IDs) == 0 || wanted[l.ID] > 0) &&
			(phrase == "" || holds(l.TraceID, l.Error, l.Stage, l.Reason, l.MessageID, l.ID, l.Key) || l.Muting != nil && holds(l.Muting.By, l.Muting.Why))
		if matches && len(q.IDs) > 0 {
			wanted[l.ID]--
		}
		return matches
	}
}

// An Index is what a whole box held at one moment, as far as it matches a query. It
// takes about 64 MiB at most, and must not be changed.
type Index struct {
	Box Box
	// At is when the reading began.
	At time.Time
	// Count of the box's Total letters match.
	Count, Total int
	// Long says that the box held more than [Client.Browse] looks at, and is slow to read again.
	Long bool
	// Letters are those that match, in the order of [Letter.Compare]. They are fewer than
	// Count only if there was no room, and a narrower query then finds the others.
	Letters []*Letter
	// Causes count all the letters that match. The largest is first.
	Causes []*Cause

	query Query
	// cut says that some errors lack their later lines.
	cut    bool
	bytes  int
	causes causes
}

// Index reads a whole box, however long that takes, and leaves the letters there. It
// tells progress, unless that is nil, how many it has examined.
func (c *Client) Index(ctx context.Context, box Box, q Query, progress func(examined, total int)) (*Index, error) {
	x := &Index{Box: box, At: time.Now(), query: q, causes: causes{}}
	matches, bytes := q.matcher(), 0
	err := c.Walk(ctx, box, func(l Letter, total int) {
		bytes += l.Size
		if x.Total++; matches(&l) {
			x.add(&l, x.makeRoom(&l))
		}
		if progress != nil {
			progress(x.Total, total)
		}
	})
	if err != nil {
		return nil, err
	}
	x.Long = x.Total > lookCount || bytes > lookBytes
	slices.SortFunc(x.Letters, (*Letter).Compare)
	x.Causes, x.causes = x.causes.sorted(), nil
	return x, nil
}

// makeRoom reports whether the letter fits, and may shorten its error to that end.
func (x *Index) makeRoom(l *Letter) bool {
	if x.bytes >= indexBytes {
		return false
	}
	if line, _, more := strings.Cut(l.Error, "\n"); more && x.bytes > indexBytes/2 {
		l.Error, x.cut = strings.Clone(line), true
	}
	x.bytes += letterOverhead + len(l.MessageID) + len(l.Stage) + len(l.Reason) + len(l.Error) + len(l.TraceID) + len(l.App) + len(l.Key)
	if l.Muting != nil {
		x.bytes += len(l.Muting.By) + len(l.Muting.Why)
	}
	return true
}

func (x *Index) add(l *Letter, listed bool) {
	if x.Count++; listed {
		x.Letters = append(x.Letters, l)
	}
	if x.causes[l.Group] == nil {
		if !listed && x.bytes >= indexBytes+spareBytes {
			return
		}
		x.bytes += causeOverhead + len(l.Error)
	}
	x.causes.add(l, listed)
}

// Size is roughly the memory that the index takes, in bytes.
func (x *Index) Size() int { return letterOverhead + x.bytes }

// Narrow returns the index that another query would have given at the same moment. It
// returns nil if this one holds too little to tell, and the box has to be read for it.
func (x *Index) Narrow(q Query) *Index {
	own, rest := x.query, q
	if q.Text == own.Text {
		rest.Text = ""
	}
	switch {
	case q.Text == own.Text && q.Group == own.Group && slices.Equal(q.IDs, own.IDs):
		return x
	case own.Text != "" && own.Text != q.Text, own.Group != "" && own.Group != q.Group, len(own.IDs) > 0, x.cut && rest.Text != "":
		return nil
	}
	part := &Index{Box: x.Box, At: x.At, Total: x.Total, Long: x.Long, query: q, cut: x.cut, causes: causes{}}
	matches := rest.matcher()
	for _, l := range x.Letters {
		if matches(l) {
			part.add(l, true)
		}
	}
	if len(x.Letters) < x.Count && (len(q.IDs) == 0 || part.Count < len(q.IDs)) {
		return nil
	}
	part.Causes, part.causes = part.causes.sorted(), nil
	return part
}

// Count returns how many letters a box has now, which tells cheaply whether an [Index] is
// out of date. It gives [ErrBusy] rather than wait long, and may reorder the queue.
func (c *Client) Count(ctx context.Context, box Box) (letters int, err error) {
	err = c.read(ctx, c.admin.Browse, box, c.patience/4, func(p *pass) error {
		letters = p.Len()
		return nil
	})
	return letters, err
}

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
