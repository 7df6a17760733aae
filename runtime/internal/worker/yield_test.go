package worker_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/worker"
)

func TestYieldingKeepsToTheConcurrency(t *testing.T) {
	const messages = 500
	for _, concurrency := range []int{1, 2, 8} {
		inBubble(t, func(r *rig) {
			var mu sync.Mutex
			var running, most, yields, done int
			random := rand.New(rand.NewPCG(1, 2))
			locked := func(change func()) (pause time.Duration) {
				mu.Lock()
				defer mu.Unlock()
				change()
				return time.Duration(1+random.IntN(9)) * time.Millisecond
			}
			var pool *worker.Pool
			pool = worker.New(worker.Config{
				Queues: []worker.Queue{{Source: driver.Source{Queue: driver.Queue{Name: "q"}}}}, Concurrency: concurrency, Batch: 1, Budget: &r.budget,
				Handle: func(_ context.Context, deliveries []driver.Delivery) {
					for again := true; again; {
						time.Sleep(locked(func() { running, most = running+1, max(most, running+1) }))
						commit := locked(func() { running, again = running-1, random.IntN(3) == 0 })
						yielded := pool.Yield()
						if time.Sleep(commit); yielded {
							pool.Rejoin(again)
							locked(func() { yields++ })
						}
					}
					locked(func() { done++ })
					deliveries[0].Ack()
				},
			})
			r.send("q", messages, nil)
			r.run(pool)
			r.after(time.Minute)
			if most != concurrency || done != messages || yields > messages/2 != (concurrency > 1) {
				r.Errorf("with %d workers, %d ran at once, %d yielded and %d were done", concurrency, most, yields, done)
			}
		})
	}
}
