package socket_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/rabbit"
	"github.com/matsgen/matsgen/runtime/socket"
	"github.com/matsgen/matsgen/runtime/socket/internal/frame"
)

func newRealSystem(b *testing.B) *system {
	store, err := postgres.Open(testserver.Postgres(b))
	testserver.Require(b, err)
	b.Cleanup(func() { _ = store.Close() })
	return newSystem(b, rabbit.New(testserver.Rabbit(b).URL()), store)
}

// BenchmarkCall takes turns between calls from Go and calls over sockets, to the same endpoint
// on another node. It reports the median of the turns' ratios.
func BenchmarkCall(b *testing.B) {
	for _, c := range []struct{ replicas, callers, bytes int }{{1, 1, 10}, {2, 1, 10}, {1, 32, 10}, {2, 32, 10}, {1, 1, 60_000}} {
		b.Run(fmt.Sprintf("replicas=%d/callers=%d/bytes=%d", c.replicas, c.callers, c.bytes), func(b *testing.B) {
			s := newRealSystem(b)
			var r replica
			for range c.replicas {
				r = s.replica(func(config *socket.Config[string]) { config.Limits.FramesPerSecond = 100_000 })
			}
			place, item := codegen.NewEndpoint[order, receipt](r.node, "Shop.place"), strings.Repeat("x", c.bytes)
			clients := make([]client, c.callers)
			for i := range clients {
				clients[i] = r.signIn(fmt.Sprint("u", i))
			}
			each := max(100/c.callers, 20)
			turn := func(call func(client)) float64 {
				began := time.Now()
				var callers sync.WaitGroup
				for _, c := range clients {
					callers.Go(func() {
						for range each {
							call(c)
						}
					})
				}
				callers.Wait()
				return float64(time.Since(began).Microseconds()) / float64(each*c.callers)
			}
			var ids atomic.Int64
			var ratios, times []float64
			for b.Loop() {
				fromGo := turn(func(client) {
					_, err := place.Call(b.Context(), order{Item: item})
					s.check(err)
				})
				overSocket := turn(func(c client) {
					id := fmt.Sprint(ids.Add(1))
					c.place(id, item)
					c.expect(frame.Reply, id)
				})
				ratios, times = append(ratios, overSocket/fromGo), append(times, overSocket)
			}
			b.ReportMetric(median(ratios), "socket/go")
			b.ReportMetric(median(times), "µs/call")
		})
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkSockets reports the heap and stack of an idle, subscribed socket, and the time from
// a Publish until every socket has the event.
func BenchmarkSockets(b *testing.B) {
	for _, count := range []int{1000, 3000, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			s := newRealSystem(b)
			r := s.replica()
			before := memoryInUse()
			crowd := exec.CommandContext(b.Context(), os.Args[0], fmt.Sprint(count))
			crowd.Env, crowd.Stderr = append(os.Environ(), crowdVariable+"="+r.url), os.Stderr
			out, err := crowd.StdoutPipe()
			s.check(errors.Join(err, crowd.Start()))
			b.Cleanup(func() { _ = crowd.Wait() })
			awaitAll := func() {
				_, err := out.Read(make([]byte, 1))
				s.check(err)
			}
			awaitAll()
			perSocket := float64(memoryInUse()-before) / float64(count)
			var times []float64
			for b.Loop() {
				began := time.Now()
				s.tell("all", "hello")
				awaitAll()
				times = append(times, float64(time.Since(began).Microseconds())/float64(count))
			}
			b.ReportMetric(perSocket/1000, "KB/socket")
			b.ReportMetric(median(times), "µs/socket")
		})
	}
}

func memoryInUse() int64 {
	var stats runtime.MemStats
	debug.FreeOSMemory()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapInuse + stats.StackInuse)
}

// crowdVariable holds a bridge's URL for the process that has the clients, whose memory must not count.
const crowdVariable = "MATSGEN_SOCKET_CROWD"

// beCrowd prints a byte when all clients have subscribed, and each time that all have had an event.
func beCrowd(url, size string) {
	ctx, heard := context.Background(), make(chan struct{}, 1000)
	count, _ := strconv.Atoi(size)
	go func() {
		options := &websocket.DialOptions{Subprotocols: []string{frame.Protocol}, HTTPHeader: http.Header{"Cookie": {strings.Repeat("c", 1000)}}}
		for i := range count {
			conn, _, err := websocket.Dial(ctx, url, options)
			for _, text := range []string{fmt.Sprintf(`{"type":"auth","token":"u%d"}`, i), `{"type":"subscribe","id":"s","to":"Shop.news"}`} {
				if err == nil {
					err = conn.Write(ctx, websocket.MessageText, []byte(text))
				}
			}
			go func() {
				for data := []byte{}; err == nil; _, data, err = conn.Read(ctx) {
					if bytes.Contains(data, []byte(`"subscribed"`)) || bytes.Contains(data, []byte(`"event"`)) {
						heard <- struct{}{}
					}
				}
				log.Fatal(err)
			}()
		}
	}()
	for {
		for range count {
			<-heard
		}
		fmt.Print(".")
	}
}
