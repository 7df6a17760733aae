package ratelimit_test

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
	"github.com/matsgen/matsgen/runtime/internal/ratelimit"
	"github.com/matsgen/matsgen/runtime/postgres"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// BenchmarkHighLimit has three replicas of eight workers share 10,000 permits a second.
func BenchmarkHighLimit(b *testing.B) {
	const permits = 100_000
	db, err := postgres.Open(testserver.Postgres(b))
	if err != nil {
		b.Fatal(err)
	}
	defer db.Close()
	store := driver.StoreOf(db)
	if err := store.Migrate(b.Context()); err != nil {
		b.Fatal(err)
	}
	config := ratelimit.Config{
		Limit: ratelimit.Limit{Runs: 10_000, Per: time.Second}, Settings: store, Clock: ratelimit.RealClock, Life: b.Context(), Suspend: func(bool) {},
		Database: outage.NewTracker(slog.Default(), "database"),
	}
	replicas := []*ratelimit.Limiter{ratelimit.New(config), ratelimit.New(config), ratelimit.New(config)}
	for b.Loop() {
		var used atomic.Int64
		var workers sync.WaitGroup
		for i := range 8 * len(replicas) {
			workers.Go(func() {
				for l := replicas[i%len(replicas)]; used.Add(1) <= permits; {
					if l.Reserve(b.Context(), 1) == 0 || !l.Use(true) {
						b.Error("a permit ran out")
					}
				}
			})
		}
		workers.Wait()
	}
	b.ReportMetric(float64(permits*b.N)/b.Elapsed().Seconds(), "permits/s")
}
