package nats

import (
	"testing"
	"time"
)

func TestAWindowWaitsForAServerThatIsBehind(t *testing.T) {
	now, w := time.Now(), window{size: 10, held: 2}
	wantRoom := func(when string, want int) {
		t.Helper()
		if got := w.room(); got != want {
			t.Errorf("%s there is room for %d, want %d", when, got, want)
		}
	}
	w.pulls = []pull{{3, now}, {4, now.Add(time.Second)}}
	wantRoom("with two requests", 1)
	w.spend(5)
	wantRoom("after five of their messages", 6)
	if w.overdue(now.Add(time.Second)) || !w.overdue(now.Add(2*time.Second)) {
		t.Error("only the second request is open")
	}
	for range confirmEvery*maxConfirming - 1 {
		w.ack(now)
	}
	wantRoom("just within the limit", 6)
	w.ack(now)
	wantRoom("at the limit", 0)
	w.confirm()
	wantRoom("after a confirmation", 6)
}
