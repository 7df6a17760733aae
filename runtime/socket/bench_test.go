package socket_test

import (
	"bytes"
	"fmt"
	"net"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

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
			before, conns, buffer := memoryInUse(), make([]net.Conn, count), make([]byte, 4096)
			for i := range conns {
				conns[i] = r.subscribeBare(fmt.Sprint("u", i), buffer)
			}
			perSocket := float64(memoryInUse()-before) / float64(count)
			var times []float64
			for b.Loop() {
				began := time.Now()
				s.tell("all", "hello")
				for _, conn := range conns {
					s.readUntil(conn, "hello", buffer)
				}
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

// subscribeBare uses a plain connection, so that the client's side adds next to no memory.
func (r replica) subscribeBare(user string, buffer []byte) net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
	r.check(err)
	r.t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: bridge\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"+
		"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Protocol: %s\r\nCookie: c=%01000d\r\n\r\n", frame.Protocol, 0)
	r.check(err)
	r.readUntil(conn, "\r\n\r\n", buffer)
	for _, text := range []string{`{"type":"auth","token":"` + user + `"}`, `{"type":"subscribe","id":"s","to":"Shop.news"}`} {
		// This is a whole text message of under 126 bytes, masked with zeros.
		_, err = conn.Write(append([]byte{0x81, 0x80 | byte(len(text)), 0, 0, 0, 0}, text...))
		r.check(err)
	}
	r.readUntil(conn, "subscribed", buffer)
	return conn
}

func (s *system) readUntil(conn net.Conn, text string, buffer []byte) {
	for size := 0; !bytes.Contains(buffer[:size], []byte(text)); {
		n, err := conn.Read(buffer[size:])
		s.check(err)
		size += n
	}
}
