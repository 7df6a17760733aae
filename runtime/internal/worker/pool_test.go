package worker_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/worker"
	"github.com/matsgen/matsgen/runtime/memory"
)

// ackDelay stands for the broker's confirmation of what a stage sent.
const ackDelay = 10 * time.Millisecond

// A rig is a memory broker in a bubble, where time passes only when all are waiting.
type rig struct {
	*testing.T
	conn   driver.Conn
	budget worker.Budget
	lock   string // for the first queue

	mu   sync.Mutex
	runs []run
}

type run struct {
	driver.Delivery
	waited time.Duration
	batch  int
}

func inBubble(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		conn, err := memory.New().Connect(t.Context(), driver.Client{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			time.Sleep(time.Minute) // for the last timers
			_ = conn.Close(context.WithoutCancel(t.Context()))
		})
		test(&rig{T: t, conn: conn})
	})
}

func (r *rig) send(queue string, n int, body []byte) {
	for i := range n {
		r.conn.Publish(r.Context(), driver.Message{To: driver.Queue{Name: queue}, ID: strconv.Itoa(i), Body: body}, func(error) {})
	}
}

// start runs a pool on the named queue, an urgent one with "!" after that name, and
// another ordinary one with "+".
func (r *rig) start(name string, concurrency, batch int, takes func() time.Duration) *worker.Pool {
	pool := worker.New(worker.Config{
		Queues: []worker.Queue{
			{Source: driver.Source{Queue: driver.Queue{Name: name}, Lock: r.lock}, TakesOffers: r.lock == ""},
			{Source: driver.Source{Queue: driver.Queue{Name: name + "!"}}, Urgent: true},
			{Source: driver.Source{Queue: driver.Queue{Name: name + "+"}}},
		},
		Concurrency: concurrency, Batch: batch, Budget: &r.budget,
		Handle: func(ctx context.Context, deliveries []driver.Delivery) {
			r.mu.Lock()
			for _, d := range deliveries {
				r.runs = append(r.runs, run{d, time.Since(d.Arrived), len(deliveries)})
			}
			pause := takes()
			r.mu.Unlock()
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
			for _, d := range deliveries {
				time.AfterFunc(ackDelay, d.Ack)
			}
		},
	})
	return r.run(pool)
}

func (r *rig) run(pool *worker.Pool) *worker.Pool {
	if err := pool.Open(r.Context(), r.conn); err != nil {
		r.Fatal(err)
	}
	synctest.Wait()
	var group sync.WaitGroup
	pool.Start(r.Context(), &group)
	r.Cleanup(func() {
		pool.Close()
		group.Wait()
	})
	return pool
}

// after lets time pass, and returns the runs that have begun.
func (r *rig) after(d time.Duration) []run {
	time.Sleep(d)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.runs
}

func always(d time.Duration) func() time.Duration { return func() time.Duration { return d } }

func TestWorkersStayBusyAndNothingWaitsLong(t *testing.T) {
	const rounds = 200
	for _, concurrency := range []int{1, 8, 50} {
		for _, mean := range []time.Duration{2 * time.Millisecond, 50 * time.Millisecond, 600 * time.Millisecond, 2 * time.Second, 10 * time.Second, 20 * time.Minute} {
			t.Run(strconv.Itoa(concurrency)+"x"+mean.String(), func(t *testing.T) {
				inBubble(t, func(r *rig) {
					random := rand.New(rand.NewPCG(1, 2))
					r.send("q", 2*rounds*concurrency, nil)
					r.start("q", concurrency, 1, func() time.Duration { return mean/2 + time.Duration(random.Int64N(int64(mean))) })
					runs := r.after(rounds * mean)
					if len(runs) < rounds*concurrency*9/10 {
						r.Errorf("%d ran, where there was time for %d", len(runs), rounds*concurrency)
					}
					returns := 0
					for _, run := range runs {
						if returns += run.Returns; run.waited > 4*time.Second {
							r.Fatalf("a message waited for %v", run.waited)
						}
					}
					if returns > len(runs)/4 {
						r.Errorf("%d runs followed %d returns", len(runs), returns)
					}
				})
			})
		}
	}
}

func TestFastStageWidensAtOnceAndAgainAfterAStall(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.send("q", 20_000, nil)
		takes := time.Millisecond
		r.start("q", 8, 1, func() time.Duration { return takes })
		if runs := r.after(100 * time.Millisecond); len(runs) < 700 {
			r.Errorf("%d ran at first, where there was time for 800", len(runs))
		}
		r.mu.Lock()
		takes = time.Minute
		r.mu.Unlock()
		before := len(r.after(time.Second))
		r.mu.Lock()
		takes = time.Millisecond
		r.mu.Unlock()
		if runs := len(r.after(59*time.Second+200*time.Millisecond)) - before; runs < 1400 {
			r.Errorf("%d ran after the stall, where there was time for 1600", runs)
		}
	})
}

func TestBatchesFill(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.send("q", 5000, nil)
		r.start("q", 1, 100, always(20*time.Millisecond))
		if runs := r.after(500 * time.Millisecond); len(runs) < 2000 || runs[len(runs)-1].batch != 100 {
			r.Errorf("%d ran, the last in a batch of %d", len(runs), runs[len(runs)-1].batch)
		}
	})
}

func TestUrgentGoFirstAndTheOthersWaitInTheirQueue(t *testing.T) {
	for _, takes := range []time.Duration{100 * time.Millisecond, time.Minute} {
		inBubble(t, func(r *rig) {
			const urgent, ordinary, workers = 400, 40, 4
			r.send("q!", urgent, nil)
			r.send("q", ordinary, nil)
			r.start("q", workers, 1, always(takes))
			runs := r.after(urgent * takes)
			if len(runs) != urgent+ordinary {
				r.Fatalf("%d ran", len(runs))
			}
			for i, run := range runs {
				if run.To.Name == "q" && (run.waited > 4*time.Second || i > workers && i < urgent) {
					r.Fatalf("at %v each, an ordinary message ran as number %d, after %v in the pool", takes, i, run.waited)
				}
			}
		})
	}
}

func TestPoolsShareABoundOnWaitingBytes(t *testing.T) {
	inBubble(t, func(r *rig) {
		const stages, small, large, size = 20, 500, 200, 4 << 20
		body := make([]byte, size)
		var pools []*worker.Pool
		for i := range stages {
			r.send(strconv.Itoa(i), small, nil)
			r.send(strconv.Itoa(i), large, body)
			pools = append(pools, r.start(strconv.Itoa(i), 8, 1, always(10*time.Millisecond)))
		}
		var runs []run
		for step := range 300 {
			runs = r.after(10 * time.Millisecond)
			waiting := 0
			for _, pool := range pools {
				waiting += pool.Waiting()
			}
			if last := runs[len(runs)-1]; len(last.Body) > 0 && len(runs) > stages*(small+16) && waiting*size > 64<<20 {
				r.Fatalf("%d large messages are waiting at step %d", waiting, step)
			}
		}
		if len(runs) != stages*(small+large) {
			r.Errorf("%d ran", len(runs))
		}
	})
}

func TestPauseTellsTheWorkersAndResizeDoesNot(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.send("q", 10, nil)
		pool := r.start("q", 2, 1, always(time.Hour))
		pool.Resize(3)
		if runs := r.after(time.Second); len(runs) != 3 || pool.Status().Busy != 3 {
			r.Errorf("%d have begun, and the status is %+v", len(runs), pool.Status())
		}
		pool.SetPaused(true)
		if runs := r.after(time.Second); len(runs) != 3 || pool.Status() != (worker.Status{Concurrency: 3, Paused: true}) {
			r.Errorf("%d have begun, and the status is %+v", len(runs), pool.Status())
		}
	})
}

func TestHaltedQueueGetsItsTurnBesideABusyOne(t *testing.T) {
	for _, c := range []struct {
		halted string
		size   int
	}{{"q+", 0}, {"q+", 4 << 20}, {"q+", 20 << 20}, {"q!", 9 << 20}, {"q!", 20 << 20}} {
		for _, takes := range []time.Duration{50 * time.Millisecond, 700 * time.Millisecond, time.Minute} {
			t.Run(fmt.Sprint(c, takes), func(t *testing.T) {
				inBubble(t, func(r *rig) {
					const workers, rounds, others = 8, 100, 100
					r.send("q", 2*rounds*workers, nil)
					r.start("q", workers, 1, always(takes))
					r.after(10 * takes)
					r.send(c.halted, others, make([]byte, c.size))
					ran := map[string]int{}
					for _, run := range r.after(rounds * takes) {
						ran[run.To.Name]++
					}
					if ran[c.halted] < others*3/4 || ran["q"] < rounds*workers/2 {
						r.Errorf("the runs were %v", ran)
					}
				})
			})
		}
	}
}

func TestOrderedQueueGivesBackOnlyInALongPause(t *testing.T) {
	inBubble(t, func(r *rig) {
		const messages = 100
		r.lock = "lock"
		r.send("q", messages, nil)
		pool := r.start("q", 1, 1, always(20*time.Millisecond))
		for range 10 {
			before := len(r.after(50 * time.Millisecond))
			pool.SetPaused(true)
			if runs := r.after(time.Second); len(runs) != before || runs[before-1].Returns > 0 {
				r.Fatalf("%d began in a short pause, and the last had returned %d times", len(runs)-before, runs[before-1].Returns)
			}
			pool.SetPaused(false)
		}
		pool.SetPaused(true)
		if r.after(time.Minute); pool.Waiting() > 0 {
			r.Errorf("%d are held in a long pause", pool.Waiting())
		}
		pool.SetPaused(false)
		runs := r.after(time.Minute)
		for i, run := range runs {
			if run.ID != strconv.Itoa(i) {
				r.Fatalf("message %s ran as number %d", run.ID, i)
			}
		}
		if len(runs) != messages {
			r.Errorf("%d ran", len(runs))
		}
	})
}
