package monitor_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// BenchmarkLargeFabric asks for each page of a system on RabbitMQ that has 1,000
// running endpoints and 50,000 dead letters, 40,000 of them in one queue:
//
//	go test ./runtime/monitor -run '^$' -bench LargeFabric -benchtime 5x -timeout 10m
//
// ready-ms is how long a new monitor took to have the page whole, and reading-max-ms its
// slowest answer until then. max-ms is the slowest after that, and unready counts those
// that asked the browser to come back. grown-MiB is the live heap beyond that of the
// nodes, which share the process.
func BenchmarkLargeFabric(b *testing.B) {
	const services, endpoints, letters, inOneQueue = 20, 1000, 50_000, 40_000
	name := func(i int) string { return fmt.Sprintf("Service%02d.endpoint%03d", i%services, i) }
	server := testserver.OwnRabbit(b, testserver.RabbitManagement(), testserver.RabbitConfig("collect_statistics_interval = 5000")) // the default
	r := newRig(b, admin.Config{Broker: rabbit.New(server.URL()), ManagementURL: server.ManagementURL()}, anyone)
	began := time.Now()
	for service := range services {
		r.shop = r.start(fmt.Sprint("app", service), func(node *mats.Node) {
			for i := service; i < endpoints; i += services {
				codegen.HostTerminator(node, name(i), func(_ context.Context, _ *mats.Stage, o order) error { return mats.Refuse(errors.New(o.Error)) }, noDatabase)
			}
		})
	}
	b.Logf("the endpoints ran after %v", time.Since(began).Round(time.Second))

	watcher := r.client.Watch(b.Context(), 0) // has the nodes count for the graph
	testserver.Eventually(b, "the nodes count", func() bool { return watcher.Graph().Replicas == services })
	var senders errgroup.Group
	senders.SetLimit(256)
	for i := range letters {
		to := name(0)
		if i >= inOneQueue {
			to = name(i % endpoints)
		}
		o := order{fmt.Sprint("order-", i), fmt.Sprintf("card %d: cause %c; %s", i, 'a'+i%20, strings.Repeat("and so on, ", 20))}
		senders.Go(func() error {
			return codegen.NewEndpoint[order, string](r.shop, to).Send(b.Context(), o, mats.TraceID(o.ID))
		})
	}
	r.check(senders.Wait())
	testserver.Eventually(b, "all are dead", func() bool {
		overview, _ := r.client.Queues(b.Context())
		dead := 0
		for _, q := range overview.Queues {
			if q.Kind == admin.QueueDead {
				dead += q.Ready
			}
		}
		return dead == letters
	})
	b.Logf("the letters were dead after %v", time.Since(began).Round(time.Second))

	box, listing := "?endpoint="+name(0), r.letters(admin.Box{Endpoint: name(0)})
	last := listing.Letters[len(listing.Letters)-1]
	baseline := liveHeap()
	cold := newRig(b, admin.Config{Broker: rabbit.New(server.URL()), ManagementURL: server.ManagementURL(), Prefix: r.prefix}, anyone)
	for _, c := range []struct{ name, path, says string }{
		{"overview", "", "This is only a part: 700 endpoints"},
		{"service", "./?q=Service07.", "50 endpoints"},
		{"endpoint", "endpoint?id=" + name(0), "40,010 dead letters"},
		{"boxes", "dead", "700 more are not shown"},
		{"causes", "dead" + box, "All 40,010"},
		{"far page", "dead" + box + "&group=" + last.Group + "&after=" + last.At.Format(time.RFC3339Nano) + "_" + last.ID, "Previous"},
		{"filter", "dead" + box + "&q=order-39000", "1 of 40,010 letters match"},
		{"search", "search?q=order-49999", "1 letter matches"},
		{"cause", "dead" + box + "&group=" + last.Group, "have this cause"},
		{"letter", "letter" + box + "&id=" + last.ID, last.TraceID},
		{"traffic", "traffic", "each box is a service"},
		{"focus", "traffic?focus=Service07", name(7)},
		{"question", "confirm" + box + "&action=delete&all=1", "Delete 40,010 dead letters"},
	} {
		b.Run(c.name, func(b *testing.B) {
			cold.t = b
			began := time.Now()
			var reading, slowest time.Duration
			for page := (response{}); !strings.Contains(page.text(), c.says); {
				asked := time.Now()
				page = cold.do(c.path, nil)
				if reading = max(reading, time.Since(asked)); time.Since(began) > 3*time.Minute {
					b.Fatal(page.text())
				}
			}
			ready, unready := time.Since(began), 0
			for b.Loop() {
				asked := time.Now()
				page := cold.do(c.path, nil)
				slowest = max(slowest, time.Since(asked))
				if page.StatusCode == http.StatusAccepted || strings.Contains(page.html, "still listing") {
					unready++
				} else if page.StatusCode != http.StatusOK {
					b.Fatal(page.text())
				}
			}
			b.ReportMetric(float64(ready.Milliseconds()), "ready-ms")
			b.ReportMetric(float64(reading.Milliseconds()), "reading-max-ms")
			b.ReportMetric(float64(slowest.Milliseconds()), "max-ms")
			b.ReportMetric(float64(unready), "unready")
			b.ReportMetric(float64(len(cold.await(c.path, c.says).html)>>10), "page-KiB")
			b.ReportMetric(liveHeap()-baseline, "grown-MiB")
		})
	}
}

func liveHeap() (mebibytes float64) {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc >> 20)
}
