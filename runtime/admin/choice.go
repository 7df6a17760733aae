package admin

import (
	"maps"
	"slices"

	"github.com/matsgen/matsgen/runtime/driver"
)

// A choice follows which of an action's letters have turned up.
type choice struct {
	Action
	// found has a key for each of IDs.
	found map[string]bool
	// unseen counts the keys that no Letter.ID has matched. A message id may stand
	// again anywhere, so finding one settles nothing.
	unseen int
	// left counts the copies of each letter that Within still allows.
	left map[string]int
}

func newChoice(a Action) *choice {
	c := &choice{Action: a, found: make(map[string]bool, len(a.IDs))}
	for _, id := range a.IDs {
		c.found[id] = false
	}
	c.unseen = len(c.found)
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

func (c *choice) covers(l Letter) bool {
	if c.Within != nil {
		if c.left[l.ID] == 0 {
			return false
		}
		if c.left[l.ID]--; c.left[l.ID] == 0 {
			delete(c.left, l.ID)
		}
	}
	seen, byID := c.found[l.ID]
	if byID && !seen {
		c.found[l.ID] = true
		c.unseen--
	}
	_, byMessageID := c.found[l.MessageID]
	if byMessageID {
		c.found[l.MessageID] = true
	}
	return c.All || l.Group == c.Group || byID || byMessageID
}

func (c *choice) complete() bool {
	if c.Within != nil {
		return len(c.left) == 0 && c.unseen == 0
	}
	return len(c.IDs) > 0 && c.unseen == 0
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
