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
	first, _ := w.ask(3, now), w.ask(4, now.Add(time.Second))
	wantRoom("with two requests", 1)
	if w.overdue(now) || !w.overdue(now.Add(time.Second)) {
		t.Error("the silence does not count from the first request")
	}
	w.release(w.take())
	wantRoom("after a message that is done", 2)
	w.ended(first)
	wantRoom("after the first request", 4)
	w.expire(now.Add(2 * time.Second))
	wantRoom("after the second was lost", 8)
	for range confirmEvery*maxConfirming - 1 {
		w.ack(now)
	}
	wantRoom("just within the limit", 8)
	w.ack(now)
	wantRoom("at the limit", 0)
	w.confirm()
	wantRoom("after a confirmation", 8)
}
