package worker_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/worker"
)

// offer makes n offers, and counts those that are taken and those that are later given back.
func offer(pool *worker.Pool, queue string, n int) (taken int, givenBack *atomic.Int64) {
	givenBack = new(atomic.Int64)
	for range n {
		if pool.Offer(driver.Delivery{
			Message: driver.Message{To: driver.Queue{Name: queue}, ID: "offer"}, Arrived: time.Now(),
			Ack: func() {}, GiveBack: func() { givenBack.Add(1) }, Lost: func() bool { return false },
		}) {
			taken++
		}
	}
	return taken, givenBack
}

func TestOffersAreTakenOnlyForAMoment(t *testing.T) {
	for takes, want := range map[time.Duration]int{time.Microsecond: 4 + 64, 20 * time.Millisecond: 4 + 10, time.Second: 4} {
		inBubble(t, func(r *rig) {
			pool := r.start("q", 4, 1, always(takes))
			r.send("q", 1, nil)
			r.after(time.Minute)
			taken, givenBack := offer(pool, "q", 1000)
			if runs := r.after(time.Minute); taken != want || len(runs) != 1+want || givenBack.Load() > 0 {
				r.Errorf("at %v each, %d were taken, %d ran and %d were given back; want %d", takes, taken, len(runs)-1, givenBack.Load(), want)
			}
			if taken, _ := offer(pool, "q+", 1); taken > 0 {
				r.Error("a queue that takes no offers took one")
			}
		})
	}
}

func TestLargeOffersAreRefusedRatherThanGivenBack(t *testing.T) {
	inBubble(t, func(r *rig) {
		pool := r.start("q", 1, 1, always(time.Millisecond))
		r.send("q", 1, nil)
		r.after(time.Second)
		large := driver.Delivery{Message: driver.Message{To: driver.Queue{Name: "q"}, Body: make([]byte, 9<<20)}, Arrived: time.Now(), Ack: func() {}, Lost: func() bool { return false }}
		large.GiveBack = func() { r.Error("its sender would not wait for the broker") }
		for taken := 0; pool.Offer(large); taken++ {
			if taken == 2 {
				r.Fatal("27 MiB were taken")
			}
		}
		r.after(time.Second)
	})
}

func TestOfferThatHasToWaitIsGivenBack(t *testing.T) {
	inBubble(t, func(r *rig) {
		pool := r.start("q", 1, 1, always(time.Hour))
		taken, givenBack := offer(pool, "q", 10)
		if r.after(time.Second); taken != 3 || givenBack.Load() != 2 {
			r.Errorf("%d were taken, and %d given back", taken, givenBack.Load())
		}
		taken, givenBack = offer(pool, "q", 1)
		pool.SetPaused(true)
		if later, _ := offer(pool, "q", 1); taken != 1 || givenBack.Load() != 1 || later != 0 {
			r.Errorf("%d were taken before a pause, %d given back, and %d taken in it", taken, givenBack.Load(), later)
		}
	})
}

func TestOffersDoNotStarveTheQueue(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.send("q", 100, nil)
		pool := r.start("q", 2, 1, always(10*time.Millisecond))
		for range 110 {
			offer(pool, "q", 10)
			r.after(10 * time.Millisecond)
		}
		fetched := 0
		for _, run := range r.after(0) {
			if run.ID != "offer" {
				fetched++
			}
		}
		if fetched != 100 {
			r.Errorf("%d of the queue's messages have run", fetched)
		}
	})
}
