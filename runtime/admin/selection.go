package admin

import (
	"context"
	"slices"

	"github.com/matsgen/matsgen/runtime/driver"
)

// A Selection is the letters that an action would have covered at one moment. Ask a
// person about it, and then give it as [Action.Within].
type Selection struct {
	// Count of the box's Total letters were chosen.
	Count, Total int
	// Pattern is that of [Action.Group], if any letter is in it.
	Pattern string
	// Missing are the IDs that matched no letter.
	Missing []string
	// Sample is the first 20 of the letters, for the question to name.
	Sample []Letter

	// copies counts the letters by their ID.
	copies map[string]int
}

const sampleSize = 20

func (s *Selection) add(l *Letter) {
	s.Count++
	s.copies[l.ID]++
	if len(s.Sample) < sampleSize {
		s.Sample = append(s.Sample, *l)
	}
}

// SelectIDs returns a selection of one letter for each [Letter.ID], which spares its
// other copies. It has no sample.
func SelectIDs(ids []string) *Selection { return &Selection{Count: len(ids), copies: copiesOf(ids)} }

func copiesOf(ids []string) map[string]int {
	counts := make(map[string]int, len(ids))
	for _, id := range ids {
		counts[id]++
	}
	return counts
}

// Select returns the letters that the index lists.
func (x *Index) Select() *Selection {
	s := &Selection{Total: x.Total, copies: make(map[string]int, len(x.Letters))}
	for _, l := range x.Letters {
		s.add(l)
	}
	if x.query.Group != "" && s.Count > 0 {
		s.Pattern = x.Causes[0].Pattern
	}
	s.Missing = slices.DeleteFunc(slices.Clone(x.query.IDs), func(id string) bool { return s.copies[id] > 0 })
	return s
}

// Select finds the letters that an action chooses, and leaves them in their box. It
// goes as far through the box as the action would, and reports its progress likewise.
func (c *Client) Select(ctx context.Context, box Box, a Action) (*Selection, error) {
	if err := a.Check(); err != nil {
		return nil, err
	}
	choice, s := newChoice(a), &Selection{copies: map[string]int{}}
	total, err := c.scan(ctx, box, choice.complete, func(p *pass, batch []driver.Message) error {
		for _, chosen := range choice.among(box, batch) {
			if s.add(&chosen.Letter); a.Group != "" && s.Count == 1 {
				s.Pattern = pattern(chosen.Error)
			}
		}
		if a.Progress != nil {
			a.Progress(Result{Examined: p.examined, Total: p.Len()})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	s.Total, s.Missing = total, choice.missing()
	return s, nil
}
