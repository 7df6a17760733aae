package retrycount

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestReadsAreSharedAndNeverAwaitedForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var group sync.WaitGroup
		defer group.Wait()
		var reads, takes atomic.Int64
		var c Counter
		count := func(ctx context.Context) (Count, error) {
			select {
			case <-time.After(time.Duration(takes.Load())):
				return Count{ByStage: map[string]int{"A.b": int(reads.Add(1))}}, nil
			case <-ctx.Done():
				return Count{}, ctx.Err()
			}
		}
		want := func(after time.Duration, read int, wantErr error) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait() // for a rest or a read that ends at this very moment
			asked := time.Now()
			if got, err := c.Get(t.Context(), &group, count); got.ByStage["A.b"] != read || !errors.Is(err, wantErr) || time.Since(asked) > patience {
				t.Fatalf("got %v, %v after %v; want read %d, %v", got, err, time.Since(asked), read, wantErr)
			}
		}
		want(0, 1, nil)
		want(minRest/2, 1, nil)
		want(minRest, 2, nil)

		takes.Store(int64(time.Second))
		want(minRest, 2, nil)
		want(2*minRest, 3, nil) // a slow database rests for longer
		want(2*minRest, 3, nil)

		takes.Store(int64(time.Hour))
		want(maxAge, 0, errPending)
		want(readTime, 0, context.DeadlineExceeded)
	})
}
