package rabbit_test

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
)

// A delivery beyond a retired window's prefetch would cost the channel, and with it the
// messages that are running.
func TestQueueKeepsRunningMessagesThroughChangesOfPrefetch(t *testing.T) {
	t.Parallel()
	const messages = 3000
	for _, q := range []driver.Queue{work, quick} {
		t.Run(q.Name, func(t *testing.T) {
			t.Parallel()
			c := connect(t)
			deliveries := make(chan driver.Delivery, messages)
			consumer, err := c.Consume(t.Context(), driver.Source{Queue: q, Prefetch: 100}, deliveries)
			must(t, err)
			for i := range messages {
				c.Post(driver.Message{To: q, ID: strconv.Itoa(i)})
			}
			first := drivertest.Await(t, deliveries)
			for done := map[string]bool{first.ID: true}; len(done) < messages; {
				d := drivertest.Await(t, deliveries)
				switch luck := rand.N(100); {
				case done[d.ID] || first.Lost():
					t.Fatalf("message %s came again, or the first was lost, after %d", d.ID, len(done))
				case luck < 2:
					unwanted := []driver.Delivery{d}
					for len(deliveries) > 0 {
						unwanted = append(unwanted, <-deliveries)
					}
					for _, d := range unwanted {
						d.GiveBack()
					}
					consumer.SetPrefetch(10 + rand.N(200))
				case luck < 4:
					consumer.SetPrefetch(10 + rand.N(200))
					fallthrough
				default:
					done[d.ID] = true
					time.AfterFunc(rand.N(30*time.Millisecond), d.Ack)
				}
			}
		})
	}
}

// The broker can answer such a cancel twice.
func TestPauseThatMeetsTheDeletionOfItsQueueLeavesOthersReceiving(t *testing.T) {
	t.Parallel()
	c, admin := connect(t), operator(t)
	others, _ := c.Listen(quick, 1)
	consumers := make([]driver.Consumer, 12)
	var declaring sync.WaitGroup
	for i := range consumers {
		declaring.Go(func() { _, consumers[i] = c.Listen(driver.Queue{Name: "doomed" + strconv.Itoa(i)}, 1) })
	}
	declaring.Wait()
	for i, consumer := range consumers {
		time.AfterFunc(time.Duration(i)*time.Millisecond/2, func() { consumer.SetPrefetch(0) })
		_, err := admin.QueueDelete(c.Prefix+"doomed"+strconv.Itoa(i), false, false, false)
		must(t, err)
	}
	for _, id := range []string{"first", "second"} {
		c.Send(quick, id)
		c.Expect(others, id).Ack()
	}
}
