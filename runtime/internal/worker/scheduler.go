package worker

import (
	"slices"

	"github.com/matsgen/matsgen/runtime/driver"
)

// A scheduler shares a pool's workers among its buffers: urgent ones go first, and equals
// take turns. The pool's lock guards it.
type scheduler struct {
	buffers []*buffer
	// turn and urgentTurn are the buffers that were served last.
	turn, urgentTurn int
}

func (s *scheduler) waiting() (n int) {
	for _, b := range s.buffers {
		n += len(b.waiting)
	}
	return n
}

// add returns the buffer in which a delivery now waits, or nil if it was given back.
func (s *scheduler) add(d driver.Delivery, paused bool) *buffer {
	b := s.buffers[slices.IndexFunc(s.buffers, func(b *buffer) bool { return b.Source.Queue == d.To })]
	// No worker stays free while other buffers have messages, so one of any size must
	// wait too, or it would never run.
	needsTurn := len(b.waiting) == 0 && s.waiting() > 0
	if !b.add(d, paused, needsTurn) {
		return nil
	}
	return b
}

// refill has the empty buffers fetch, but no ordinary one while urgent messages wait.
func (s *scheduler) refill() {
	urgentWaiting := slices.ContainsFunc(s.buffers, func(b *buffer) bool { return b.Urgent && len(b.waiting) > 0 })
	for _, b := range s.buffers {
		if b.Urgent || !urgentWaiting {
			b.refill()
		}
	}
}

// next returns the buffer whose message goes next, or nil if none is waiting.
func (s *scheduler) next() *buffer {
	for _, urgent := range [...]bool{true, false} {
		turn := &s.turn
		if urgent {
			turn = &s.urgentTurn
		}
		for range s.buffers {
			*turn = (*turn + 1) % len(s.buffers)
			if b := s.buffers[*turn]; b.Urgent == urgent && len(b.waiting) > 0 {
				return b
			}
		}
	}
	return nil
}
