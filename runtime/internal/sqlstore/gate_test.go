package sqlstore

import (
	"database/sql"
	"errors"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
)

func TestGateAdmitsInOrder(t *testing.T) {
	t.Parallel()
	db := sql.OpenDB(facadeConn{})
	defer db.Close()
	g := &gate{db: db, singleWriter: true}
	if _, err := g.enter(t.Context(), false); err != nil {
		t.Fatal(err)
	}
	const waiters = 10
	admitted := make(chan int, waiters)
	for i := range waiters {
		go func() {
			if _, err := g.enter(t.Context(), i%4 == 3); err == nil {
				admitted <- i
			}
		}()
		testserver.Eventually(t, "one more waiter", func() bool {
			g.mu.Lock()
			defer g.mu.Unlock()
			return len(g.waiters) == i+1
		})
	}
	for _, want := range [waiters]int{3, 7, 0, 1, 2, 4, 5, 6, 8, 9} {
		g.leave(nil)
		if got := <-admitted; got != want {
			t.Fatalf("admitted waiter %d, want %d", got, want)
		}
	}
	g.close()
	if _, err := g.enter(t.Context(), false); !errors.Is(err, errClosed) {
		t.Errorf("entering a closed gate: %v", err)
	}
}
