package admin_test

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// BenchmarkScale has RabbitMQ hold the four queues of each of 1,000 endpoints, and
// all of 50,000 dead letters in one of them. It takes minutes to set up, and the
// broker over a gigabyte. With -short there are only ten endpoints.
//
//	go test -run '^$' -bench Scale -benchtime 5x -timeout 30m ./runtime/admin
func BenchmarkScale(b *testing.B) {
	const total = 50_000
	endpoints := 1000
	if testing.Short() {
		endpoints = 10
	}
	server := testserver.OwnRabbit(b, testserver.RabbitManagement())
	r := newRig(b, rabbit.New(server.URL()), server.ManagementURL())
	var queues []driver.Queue
	for i := range endpoints {
		id := fmt.Sprintf("Service%d.do%d", i/20, i)
		queues = append(queues, driver.Queue{Name: id}, driver.Queue{Name: flow.InteractiveQueue(id)},
			driver.Queue{Name: flow.TransientQueue(id), Kind: driver.Transient}, driver.Queue{Name: flow.ExpressQueue(id), Kind: driver.Transient},
			driver.Queue{Name: flow.DeadLetterQueue(id)})
	}
	for some := range slices.Chunk(queues, 200) {
		r.check(r.raw.Declare(r.ctx, some, nil))
	}
	r.check(r.raw.Declare(r.ctx, []driver.Queue{{Name: endpoint}, {Name: endpoint + "~muted"}}, nil))
	fill := func(n int) {
		for range n / 5000 {
			r.bury(letters(5000, func(e *flow.Envelope, _ *flow.Cause) { e.Data = []byte(`"` + strings.Repeat("x", 600) + `"`) })...)
		}
	}
	page := r.connect(0)
	look := func() admin.Listing { return must(page.Browse(r.ctx, dead)) }

	measure(b, "FirstQueues", nil, func() { must(r.Queues(r.ctx)) })
	must(page.Queues(r.ctx))
	measure(b, "Queues", nil, func() { must(page.Queues(r.ctx)) })
	measure(b, "Replicas", nil, func() { must(page.Replicas(r.ctx, admin.Audience{})) })

	fill(total)
	var shown admin.Listing
	measure(b, "Browse", nil, func() { shown = look() })
	b.Logf("the last look showed %d of %d", len(shown.Letters), shown.Total)
	last := func() string { return shown.Letters[len(shown.Letters)-1].ID }
	measure(b, "Get", func() { shown = look() }, func() { must(page.Get(r.ctx, dead, last())) })
	measure(b, "ReissueOne", func() { shown = look() }, func() { must(page.Reissue(r.ctx, dead, admin.Action{IDs: []string{last()}})) })
	measure(b, "Walk", nil, func() { r.check(page.Walk(r.ctx, dead, func(admin.Letter, int) {})) })
	measure(b, "BrowseAfterWalk", nil, func() { look() })
	measure(b, "ReissueOneAfterWalk", func() { shown = look() }, func() { must(page.Reissue(r.ctx, dead, admin.Action{IDs: []string{last()}})) })

	must(r.Delete(r.ctx, dead, all))
	for _, n := range []int{total / 5, total} {
		measure(b, fmt.Sprint("ReissueAll", n), func() { fill(n) }, func() { r.equal(must(page.Reissue(r.ctx, dead, all)).Done, n) })
	}
	measure(b, fmt.Sprint("DeleteAll", total), func() { fill(total) }, func() { r.equal(must(page.Delete(r.ctx, dead, all)).Done, total) })
}

// measure also reports the slowest call, and the most that the heap held.
func measure(b *testing.B, name string, prepare, call func()) {
	b.Run(name, func(b *testing.B) {
		var slowest time.Duration
		var peak uint64
		for b.Loop() {
			b.StopTimer()
			if prepare != nil {
				prepare()
			}
			runtime.GC()
			done, peaks := make(chan struct{}), make(chan uint64)
			go func() { peaks <- peakHeap(done) }()
			b.StartTimer()
			began := time.Now()
			call()
			slowest = max(slowest, time.Since(began))
			close(done)
			peak = max(peak, <-peaks)
		}
		b.ReportMetric(slowest.Seconds(), "slowest-s")
		b.ReportMetric(float64(peak)/(1<<20), "heap-MiB")
	})
}

func peakHeap(done <-chan struct{}) (peak uint64) {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for ticks := time.Tick(5 * time.Millisecond); ; {
		metrics.Read(sample)
		peak = max(peak, sample[0].Value.Uint64())
		select {
		case <-ticks:
		case <-done:
			return peak
		}
	}
}
