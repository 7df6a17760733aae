package sqlpool

import (
	"errors"
	"testing"
	"testing/synctest"
)

func TestGateAdmitsInOrder(t *testing.T) {
	t.Parallel()
	synctest.Test(t, gateAdmitsInOrder)
}

func gateAdmitsInOrder(t *testing.T) {
	g := &newPool(t, 2, Dialect{SingleWriter: true}).gate
	if _, err := g.enter(t.Context(), false, false); err != nil {
		t.Fatal(err)
	}
	const waiters = 10
	admitted := make(chan int, waiters)
	for i := range waiters {
		go func() {
			if _, err := g.enter(t.Context(), i%4 == 3, false); err == nil {
				admitted <- i
			}
		}()
		synctest.Wait()
	}
	for _, want := range [waiters]int{3, 7, 0, 1, 2, 4, 5, 6, 8, 9} {
		g.leave(nil)
		if got := <-admitted; got != want {
			t.Fatalf("admitted waiter %d, want %d", got, want)
		}
	}
	g.close()
	if _, err := g.enter(t.Context(), false, false); !errors.Is(err, errClosed) {
		t.Errorf("entering a closed gate: %v", err)
	}
}
