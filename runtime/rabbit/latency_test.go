package rabbit_test

import (
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
)

// BenchmarkRequestReply compares the driver with the library on its own, which
// is spared the acknowledgements.
func BenchmarkRequestReply(b *testing.B) {
	body := make([]byte, 600)
	b.Run("driver", func(b *testing.B) {
		c := connect(b)
		requests, _ := c.Listen(quick, 256)
		answers, _ := c.Listen(replies, 256)
		done := func(err error) {
			if err != nil {
				b.Error(err)
			}
		}
		timeEach(b, func() {
			c.Publish(b.Context(), driver.Message{To: quick, Body: body}, done)
			(<-requests).Ack()
			c.Publish(b.Context(), driver.Message{To: replies, Body: body, TimeToLive: time.Minute}, done)
			(<-answers).Ack()
		})
	})
	b.Run("library", func(b *testing.B) {
		out, in := operator(b), operator(b)
		queues := map[string]<-chan amqp.Delivery{}
		for range 2 {
			q, err := in.QueueDeclare("", false, false, true, false, nil)
			must(b, err)
			queues[q.Name], err = in.Consume(q.Name, "", true, false, false, false, nil)
			must(b, err)
		}
		timeEach(b, func() {
			for name, deliveries := range queues {
				must(b, out.Publish("", name, false, false, amqp.Publishing{Body: body}))
				<-deliveries
			}
		})
	})
}

// timeEach also reports the median, which a busy machine disturbs less.
func timeEach(b *testing.B, step func()) {
	var times []time.Duration
	for b.Loop() {
		start := time.Now()
		step()
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2]), "median-ns")
}
