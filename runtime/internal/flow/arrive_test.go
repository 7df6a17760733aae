package flow

import (
	"testing"

	"github.com/google/uuid"
)

func TestArriveInEveryState(t *testing.T) {
	timer, earlierTimer := uuid.New(), uuid.New()
	// The gather has three branches.
	messages := [...]struct {
		name    string
		ret     Return
		answers int
	}{
		{"the answer of a call", Return{}, 0},
		{"an early answer of a gather", Return{Branches: 3}, 2},
		{"the last answer of a gather", Return{Branches: 3}, 3},
		{"the timer", Return{Timer: timer}, 0},
		{"the timer of an earlier await of the key", Return{Timer: earlierTimer}, 0},
	}
	for _, c := range []struct {
		name string
		wait WaitState
		want [len(messages)]Arrival
	}{
		{"is gone", WaitState{}, [...]Arrival{TooLate, TooLate, TooLate, TooLate, TooLate}},
		{"is open", WaitState{Exists: true, Timer: timer}, [...]Arrival{Won, Collected, Won, Won, TooLate}},
		{"has no timer, or an answer has won", WaitState{Exists: true}, [...]Arrival{Won, Collected, Won, TooLate, TooLate}},
		{"has timed out", WaitState{Exists: true, TimedOut: true}, [...]Arrival{TooLate, TooLate, TooLate, Won, Won}},
	} {
		for i, m := range messages {
			c.wait.Answers = m.answers
			if got := Arrive(m.ret, c.wait); got != c.want[i] {
				t.Errorf("%s, at a wait that %s: got %d, want %d", m.name, c.name, got, c.want[i])
			}
		}
	}
}

func TestOnlyAPlainWinCommitsFirst(t *testing.T) {
	for bits := range 8 {
		win := Win{InBatch: bits&1 != 0, MayBeLost: bits&2 != 0, Await: bits&4 != 0}
		if got := win.CommitsFirst(); got != (bits == 0) {
			t.Errorf("%+v: got %v", win, got)
		}
	}
}
