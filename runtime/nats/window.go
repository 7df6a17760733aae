package nats

import "time"

// A server may flush to disk for each acknowledgement. If those piled up there, their leases would run
// out. So it is asked to confirm one in confirmEvery, and nothing is pulled while maxConfirming are open.
const (
	confirmEvery  = 64
	maxConfirming = 4
)

// A window decides how many messages to ask the server for. The server counts only what was
// asked for, so keeping to a number of unacknowledged messages is left to the client.
type window struct {
	size int
	// round changes with each new window, so that earlier deliveries do not count in it.
	round, held int
	// pulls are the requests that the server may still fill, the oldest first.
	pulls []pull

	acks int
	// confirming has the time of each acknowledgement that the server has yet to confirm.
	confirming []time.Time
}

type pull struct {
	left int
	at   time.Time
}

func (w *window) resize(size int) { w.size, w.held, w.round = size, 0, w.round+1 }

// take counts a message that has come, and returns its round.
func (w *window) take() int {
	w.held++
	w.spend(1)
	return w.round
}

func (w *window) release(round int) {
	if round == w.round {
		w.held--
	}
}

// room is how many more messages may be asked for.
func (w *window) room() int {
	if len(w.confirming) >= maxConfirming {
		return 0
	}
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

// ack reports whether the server is to confirm this acknowledgement.
func (w *window) ack(now time.Time) (confirm bool) {
	if w.acks++; w.acks%confirmEvery != 0 {
		return false
	}
	w.confirming = append(w.confirming, now)
	return true
}

func (w *window) confirm() { w.confirming = w.confirming[min(1, len(w.confirming)):] }

// forget drops all that the server was to answer.
func (w *window) forget() { w.pulls, w.confirming = nil, nil }

// overdue reports whether something that was asked before a time has no answer.
func (w *window) overdue(before time.Time) bool {
	return len(w.pulls) > 0 && w.pulls[0].at.Before(before) || len(w.confirming) > 0 && w.confirming[0].Before(before)
}
