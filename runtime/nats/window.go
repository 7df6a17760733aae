package nats

import (
	"slices"
	"time"
)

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
	asked int
	// unanswered is the time of the first request since the server was last heard, or zero.
	unanswered time.Time

	acks int
	// confirming has the time of each acknowledgement that the server has yet to confirm.
	confirming []time.Time
}

type pull struct {
	id, left int
	at       time.Time
}

func (w *window) resize(size int) { w.size, w.held, w.round = size, 0, w.round+1 }

// take counts a message that has come, and returns its round.
func (w *window) take() int {
	w.held++
	// The server does not say of which request a message is. A wrong guess is gone when the requests end.
	if w.unanswered = (time.Time{}); len(w.pulls) > 0 {
		if w.pulls[0].left--; w.pulls[0].left == 0 {
			w.pulls = w.pulls[1:]
		}
	}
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

// ask notes a request for n messages, and returns its id.
func (w *window) ask(n int, now time.Time) int {
	if w.asked++; w.unanswered.IsZero() {
		w.unanswered = now
	}
	w.pulls = append(w.pulls, pull{w.asked, n, now})
	return w.asked
}

// ended takes the server's word that a request is over.
func (w *window) ended(id int) {
	w.pulls, w.unanswered = slices.DeleteFunc(w.pulls, func(p pull) bool { return p.id == id }), time.Time{}
}

// expire ends the requests from before a time. One that is lost, or filled, gets no word from the server.
func (w *window) expire(before time.Time) {
	w.pulls = slices.DeleteFunc(w.pulls, func(p pull) bool { return p.at.Before(before) })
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
func (w *window) forget() { w.pulls, w.confirming, w.unanswered = nil, nil, time.Time{} }

// overdue reports whether something that was asked before a time has no answer.
func (w *window) overdue(before time.Time) bool {
	return !w.unanswered.IsZero() && w.unanswered.Before(before) || len(w.confirming) > 0 && w.confirming[0].Before(before)
}
