package admin

import (
	"context"
	"slices"
	"strings"
	"time"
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
			(phrase == "" || holds(l.TraceID, l.Error, l.Stage, l.Reason, l.MessageID, l.ID) || l.Muting != nil && holds(l.Muting.By, l.Muting.Why))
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
	x.bytes += letterOverhead + len(l.MessageID) + len(l.Stage) + len(l.Reason) + len(l.Error) + len(l.TraceID) + len(l.App)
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
	err = c.read(ctx, box, c.patience/4, func(p *pass) error {
		letters = p.Len()
		return nil
	})
	return letters, err
}
