package mailbox_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/mailbox"
)

// A gapConn lets a test tell of a gap in the latest source.
type gapConn struct {
	*faultyConn
	gap chan<- struct{}
}

func (c *gapConn) Consume(ctx context.Context, source driver.Source, deliveries chan<- driver.Delivery) (driver.Consumer, error) {
	c.gap = source.Gap
	return c.faultyConn.Consume(ctx, source, deliveries)
}

func TestAGapComesAfterWhatHadArrivedAndOnlyWithAQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, received := &gapConn{faultyConn: newFaultyConn(t)}, make(chan string)
		m := mailbox.New(conn, "app~replies.", "A.events")
		m.OnGap = func() { received <- "gap" }
		go m.Run(t.Context(), func(m driver.Message) { received <- string(m.Body) })
		want := func(text string) {
			t.Helper()
			if got := <-received; got != text {
				t.Fatalf("got %q, want %q", got, text)
			}
		}
		addressOf(t, m)
		for range 20 {
			conn.send(driver.Queue{Name: "A.events", Kind: driver.Topic}, "event")
		}
		synctest.Wait()
		conn.gap <- struct{}{}
		for range 20 {
			want("event")
		}
		want("gap")

		conn.refusing.Store(true)
		conn.loseQueue()
		select {
		case got := <-received:
			t.Fatalf("got %q without a queue", got)
		case <-time.After(time.Minute):
		}
		conn.refusing.Store(false)
		want("gap")
	})
}
