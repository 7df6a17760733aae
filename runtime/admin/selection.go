package admin

import (
	"context"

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

	// copies counts the letters by their ID.
	copies map[string]int
}

// Select finds the letters that an action chooses, and leaves them in their box. It
// goes as far through the box as the action would, and reports its progress likewise.
func (c *Client) Select(ctx context.Context, box Box, a Action) (*Selection, error) {
	if err := a.Check(); err != nil {
		return nil, err
	}
	choice, s := newChoice(a), &Selection{copies: map[string]int{}}
	err := c.read(ctx, box, longestWait, func(ctx context.Context, p *pass) error {
		s.Total = p.Len()
		err := p.each(ctx, choice.complete, func(batch []driver.Message) error {
			for _, m := range batch {
				if l := label(box, m).Letter; choice.covers(l) {
					s.Count++
					s.copies[l.ID]++
					if a.Group != "" && s.Count == 1 {
						s.Pattern = pattern(l.Error)
					}
				}
			}
			if a.Progress != nil {
				a.Progress(Result{Examined: p.examined, Total: s.Total})
			}
			return nil
		})
		if err == nil && !choice.complete() {
			s.Missing, err = choice.missing(), p.shortfall()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}
