package nats

import "time"

// A window decides how many messages to ask the server for. The server counts only what was
// asked for, so keeping to a number of unacknowledged messages is left to the client.
type window struct {
	size int
	// round changes with each new window, so that earlier deliveries do not count in it.
	round, held int
	// pulls are the requests that the server may still fill, the oldest first.
	pulls []pull
}

type pull struct {
	left int
	at   time.Time
}

func (w *window) resize(size int) { w.size, w.held, w.round = size, 0, w.round+1 }

// room is how many more messages may be asked for.
func (w *window) room() int {
	room := w.size - w.held
	for _, p := range w.pulls {
		room -= p.left
	}
	return max(room, 0)
}

// spend notes that n of the messages that were asked for have come, or never will. The
// server does not say of which request a message is.
func (w *window) spend(n int) {
	for n > 0 && len(w.pulls) > 0 {
		taken := min(n, w.pulls[0].left)
		if n, w.pulls[0].left = n-taken, w.pulls[0].left-taken; w.pulls[0].left == 0 {
			w.pulls = w.pulls[1:]
		}
	}
}

// expire forgets the requests that were made before a time, and reports whether there were any.
func (w *window) expire(before time.Time) (expired bool) {
	for len(w.pulls) > 0 && w.pulls[0].at.Before(before) {
		w.pulls, expired = w.pulls[1:], true
	}
	return expired
}
