package rabbit

import (
	"context"

	"github.com/matsgen/matsgen/runtime/driver"
)

// The broker tells a consumer nothing when a policy's length limit or time to live drops a
// message, and no argument of a queue lifts such a limit. But it does dead-letter the message. So
// a source that asks about gaps has a second queue, and whatever arrives there is a gap.
const droppedSuffix = ".dropped"

// sourceLayout is the layout of the source's queue.
func sourceLayout(prefix string, source driver.Source) layout {
	l := queueLayout(prefix, source.Queue)
	if source.Gap != nil {
		l.args["x-dead-letter-exchange"] = ""
		l.args["x-dead-letter-routing-key"] = l.queue + droppedSuffix
	}
	return l
}

// watchesDrops reports whether the consumer is that of a second queue.
func (k *consumer) watchesDrops() bool { return k.missed != nil && k.source.Gap == nil }

// A consumerWithDrops is the consumers of a queue and of what is dropped from it.
type consumerWithDrops struct {
	driver.Consumer
	stopDrops func()
}

func (k consumerWithDrops) Cancel() {
	k.Consumer.Cancel()
	k.stopDrops()
}

func (c *conn) consumeWithDrops(ctx context.Context, source driver.Source, deliveries chan<- driver.Delivery) (driver.Consumer, error) {
	missed := make(chan struct{}, 1)
	stopDrops, err := c.watchDrops(ctx, source, missed)
	if err != nil {
		return nil, err
	}
	k, err := c.consume(ctx, source, deliveries, missed)
	if err != nil {
		stopDrops()
		return nil, err
	}
	return consumerWithDrops{k, stopDrops}, nil
}

// watchDrops sends missed a token for what is dropped from the source's queue, and after any time
// in which it could not watch.
func (c *conn) watchDrops(ctx context.Context, source driver.Source, missed chan struct{}) (stop func(), _ error) {
	queue := driver.Queue{Name: source.Queue.Name + droppedSuffix, Kind: driver.Private}
	if err := limits.CheckQueue(c.prefix, queue); err != nil {
		return nil, err
	}
	dropped := make(chan driver.Delivery)
	k, err := c.consume(ctx, driver.Source{Queue: queue, Prefetch: source.Prefetch}, dropped, missed)
	if err != nil {
		return nil, err
	}
	watching, cancel := context.WithCancel(c.life)
	c.spawn(func(context.Context) {
		defer k.Cancel()
		for {
			select {
			case d := <-dropped:
				d.Ack()
				signal(missed)
			case <-watching.Done():
				return
			}
		}
	})
	return cancel, nil
}
