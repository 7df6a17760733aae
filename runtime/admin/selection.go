package admin

import (
	"context"
	"maps"
	"slices"

	"github.com/matsgen/matsgen/runtime/driver"
)

// A Selection is the letters that an action would have covered at one moment. Ask a
// person about it, and then give it as [Action.Within].
type Selection struct {
	// Count of the box's Total letters were chosen.
	Count, Total int
	// Keyed counts the chosen letters that have a Key of their own, not a caller's.
	Keyed int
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
	if l.Key != "" && l.KeyedCaller == nil {
		s.Keyed++
	}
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
	total, err := c.scan(ctx, c.admin.Browse, box, choice.complete, func(p *pass, batch []driver.Message) error {
		for _, chosen := range choice.among(box, batch) {
			s.add(&chosen.Letter)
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

// A choice follows which of an action's letters have turned up.
type choice struct {
	Action
	// found has a key for each of IDs, and unseen those that no Letter.ID has matched. A
	// message id may stand again anywhere, so finding one settles nothing.
	found, unseen map[string]bool
	// left counts the copies of each letter that Within still allows.
	left map[string]int
}

func newChoice(a Action) *choice {
	c := &choice{Action: a, found: map[string]bool{}, unseen: map[string]bool{}}
	for _, id := range a.IDs {
		c.found[id], c.unseen[id] = false, true
	}
	if a.Within != nil {
		c.left = maps.Clone(a.Within.copies)
	}
	return c
}

// among returns the letters of a batch that are chosen.
func (c *choice) among(box Box, batch []driver.Message) (chosen []*entry) {
	for i, m := range batch {
		if l := newEntry(box, m); c.covers(l.Letter) {
			l.index, chosen = i, append(chosen, l)
		}
	}
	return chosen
}

func (c *choice) covers(l Letter) (covered bool) {
	if c.Within != nil && c.left[l.ID] == 0 {
		return false
	}
	if c.left[l.ID] > 1 {
		c.left[l.ID]--
	} else {
		delete(c.left, l.ID)
	}
	delete(c.unseen, l.ID)
	for _, id := range []string{l.ID, l.MessageID} {
		if _, named := c.found[id]; named {
			c.found[id], covered = true, true
		}
	}
	return covered || c.All || l.Group == c.Group
}

func (c *choice) complete() bool {
	return (c.Within != nil || len(c.IDs) > 0) && len(c.left)+len(c.unseen) == 0
}

func (c *choice) missing() []string {
	if len(c.IDs) == 0 {
		return slices.Sorted(maps.Keys(c.left))
	}
	if missing := slices.DeleteFunc(slices.Clone(c.IDs), func(id string) bool { return c.found[id] }); len(missing) > 0 {
		return missing
	}
	return nil
}
