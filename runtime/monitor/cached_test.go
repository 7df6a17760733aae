package monitor

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestCachedAnswerIsSharedAndRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slow = 100 * time.Millisecond
		var fetches atomic.Int64
		c := cached[int64]{life: t.Context(), fetch: func(context.Context) (int64, error) {
			n := fetches.Add(1)
			time.Sleep(slow)
			return n, nil
		}}
		expect := func(when string, patience time.Duration, want int64, wait time.Duration) {
			t.Helper()
			began := time.Now()
			if got := c.get(t.Context(), patience).Value; got != want || time.Since(began) != wait {
				t.Fatalf("%s: got answer %d after %v, want %d after %v", when, got, time.Since(began), want, wait)
			}
		}
		c.peek()
		expect("at first", 0, 1, slow)
		expect("while it is fresh", time.Hour, 1, 0)
		time.Sleep(2 * renewAfter)
		expect("when it is due", 0, 1, 0)
		expect("with patience", time.Hour, 2, slow)
		time.Sleep(2 * staleAfter)
		expect("when it is stale", 0, 3, slow)

		time.Sleep(2 * renewAfter)
		c.peek()
		time.Sleep(slow / 2)
		c.expire()
		expect("when it expired during a renewal", 0, 5, slow)
	})
}
