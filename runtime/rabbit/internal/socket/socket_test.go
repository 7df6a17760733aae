package socket

import (
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// packets records the size of each write.
type packets struct {
	net.Conn
	sizes []int
}

func (p *packets) Write(b []byte) (int, error) {
	p.sizes = append(p.sizes, len(b))
	return len(b), nil
}

func (*packets) SetWriteDeadline(time.Time) error { return nil }

func TestSocketLingersOnlyUnderBacklog(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		raw, busy := &packets{}, false
		s := New(raw, time.Second, func() bool { return busy }, nil)
		step := func(what string, writes []int, wait time.Duration, want ...int) {
			for _, size := range writes {
				if n, err := s.Write(make([]byte, size)); n != size || err != nil {
					t.Fatalf("%s: wrote %d of %d bytes: %v", what, n, size, err)
				}
			}
			time.Sleep(wait) // on the bubble's clock
			synctest.Wait()
			if !slices.Equal(raw.sizes, want) {
				t.Errorf("%s: sent %v, want %v", what, raw.sizes, want)
			}
			raw.sizes = nil
		}
		step("idle", []int{1, 2}, 0, 1, 2)
		busy = true
		step("busy", []int{1, 2}, linger, 3)
		step("full", []int{1, bufferSize, 2}, 0, 1, bufferSize)
		busy = false
		step("idle again", []int{3}, 0, 5)
	})
}
