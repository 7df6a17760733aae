package rabbit

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// The broker loads a whole page at once, whatever its bytes. So pages start
	// small, and grow only as far as the messages so far suggest that they fit.
	pageGrowth  = 32
	longestPage = 2000
	pageBytes   = 8 << 20
	// overflowBytes is the size at which a page turns out to be misjudged.
	overflowBytes = 48 << 20
	// silenceLimit is how long a page waits before it asks whether more will come.
	silenceLimit = time.Second
	// noticeTime ends the wait for a closed channel when a new consumer hides that it has gone.
	noticeTime = 5 * time.Second
)

var errOverflow = errors.New("the page holds too many bytes")

// A reader takes a queue's messages in pages, since a consumer's prefetch cannot
// be raised. Each has a channel of its own, and closing that gives its messages back
// in order, which a nack of many does not.
type reader struct {
	*adminSession
	prefix string
	from   driver.Queue
	// length is the queue's at the start, and taken counts up to it.
	length, taken int
	pageLen       int
	// pages are those that hold messages, and the latest.
	pages []*page
	// first is what Open took, until Next returns it.
	first []driver.Message
	// firstRemoved is acted on by Close. Until then, that message keeps others away.
	firstRemoved bool
}

type page struct {
	channel *amqp.Channel
	tags    []uint64
	held    int
}

func (a *admin) Open(ctx context.Context, queue string) (driver.Reader, error) {
	s, err := a.dial(ctx, queue)
	if err != nil {
		return nil, err
	}
	r := &reader{adminSession: s, prefix: a.client.Prefix, from: driver.Queue{Name: queue}, pageLen: 1}
	if err := s.do(ctx, r.begin); err != nil && !noSuchQueue(err) {
		_ = r.Close(ctx)
		if errors.Is(err, driver.ErrBusy) {
			err = fmt.Errorf("%w %s", driver.ErrBusy, s.queue)
		}
		return nil, err
	}
	return r, nil
}

// begin takes the first message, so that others see a consumer and keep away.
func (r *reader) begin() error {
	found, err := r.count(0)
	if err == nil && found.Messages == 0 {
		found, err = r.confirmEmpty()
	}
	if err != nil || found.Messages == 0 {
		return err
	}
	r.length = found.Messages
	if r.first, err = r.take(1); err != nil {
		return err
	}
	// Another reader may have begun at the same moment.
	if found, err = r.count(len(r.first)); found.Consumers > 0 {
		r.length = found.Messages + len(r.first)
	}
	return err
}

// count fails if the queue has more consumers than our own.
func (r *reader) count(own int) (amqp.Queue, error) {
	found, err := r.inspect(r.channel)
	if err == nil && found.Consumers > own {
		err = driver.ErrBusy
	}
	return found, err
}

// confirmEmpty is needed since a quorum queue that is slow to answer counts as empty.
func (r *reader) confirmEmpty() (amqp.Queue, error) {
	for {
		d, got, err := r.channel.Get(r.queue, false)
		if err == nil && got {
			err = d.Nack(false, true)
		}
		if err != nil {
			return amqp.Queue{}, err
		}
		if found, err := r.count(0); err != nil || !got || found.Messages > 0 {
			return found, err
		}
	}
}

func (r *reader) Len() int { return r.length }

func (r *reader) Next(ctx context.Context, limit int) (batch []driver.Message, err error) {
	if batch, r.first = r.first, nil; batch != nil || r.taken >= r.length {
		return batch, nil
	}
	for {
		err = r.do(ctx, func() error {
			batch, err = r.take(min(limit, r.pageLen, r.length-r.taken))
			return err
		})
		if !errors.Is(err, errOverflow) {
			return batch, err
		}
	}
}

// take opens a page of n messages, and sets the length of the next.
func (r *reader) take(n int) ([]driver.Message, error) {
	p, err := r.newPage()
	if err != nil {
		return nil, err
	}
	if err := p.channel.Qos(n, 0, false); err != nil {
		return nil, err
	}
	deliveries, err := p.channel.Consume(r.queue, consumerTag, false, false, false, false, nil)
	if err != nil {
		return nil, err
	}
	var batch []driver.Message
	bytes, largest := 0, 1
	err = r.receive(p.channel, deliveries, n, func(d *amqp.Delivery) {
		m := decode(r.prefix, r.from, d).Message
		size := m.Size()
		if bytes, largest = bytes+size, max(largest, size); bytes <= overflowBytes || n == 1 {
			batch, p.tags = append(batch, m), append(p.tags, d.DeliveryTag)
		}
	})
	p.held, r.pageLen = len(batch), max(1, min(n*pageGrowth, longestPage, pageBytes/largest))
	if err == nil && bytes > overflowBytes && n > 1 {
		r.pages = r.pages[:len(r.pages)-1]
		return nil, errors.Join(errOverflow, r.giveBack(p))
	}
	r.taken += len(batch)
	return batch, err
}

// newPage uses the latest one again if all of it has been removed.
func (r *reader) newPage() (*page, error) {
	if n := len(r.pages); n > 1 && r.pages[n-1].held == 0 {
		r.pages[n-1].tags = nil
		return r.pages[n-1], nil
	}
	channel, err := r.conn.Channel()
	if err != nil {
		return nil, err
	}
	r.pages = append(r.pages, &page{channel: channel})
	// In a transaction, a page's acks reach the queue as one command. Of many
	// commands, the last can be lost when the channel closes.
	return r.pages[len(r.pages)-1], channel.Tx()
}

// receive passes on n deliveries, or as many as the queue had, and cancels the consumer.
func (r *reader) receive(channel *amqp.Channel, deliveries <-chan amqp.Delivery, n int, use func(*amqp.Delivery)) error {
	for emptyChecks := 0; n > 0 && emptyChecks < 2; {
		select {
		case d, open := <-deliveries:
			if !open {
				return errors.New("the queue was deleted, or the connection lost")
			}
			use(&d)
			n, emptyChecks = n-1, 0
		case <-time.After(silenceLimit):
			// On this channel, the answer comes after whatever is on its way.
			found, err := r.inspect(channel)
			if err != nil {
				return err
			}
			if found.Messages == 0 && found.Consumers > 0 {
				emptyChecks++
			}
		}
	}
	if err := channel.Cancel(consumerTag, false); err != nil {
		return err
	}
	for d := range deliveries {
		use(&d)
	}
	return nil
}

func (r *reader) Remove(ctx context.Context, indexes []int) error {
	if len(indexes) == 0 {
		return nil
	}
	if len(r.pages) == 1 {
		r.firstRemoved = true
		return nil
	}
	return r.do(ctx, func() error { return r.pages[len(r.pages)-1].remove(indexes) })
}

func (p *page) remove(indexes []int) error {
	all := len(indexes) == p.held
	if p.held -= len(indexes); all {
		indexes = []int{len(p.tags) - 1}
	}
	for _, i := range indexes {
		if err := p.channel.Ack(p.tags[i], all); err != nil {
			return err
		}
	}
	return p.channel.TxCommit()
}

func (r *reader) Close(ctx context.Context) error {
	defer r.disconnect(ctx)
	pages := r.pages
	r.pages = nil
	for i, p := range pages {
		err := r.do(ctx, func() error {
			switch {
			case i == 0 && r.firstRemoved:
				return p.remove([]int{0})
			case p.held > 0 && i < len(pages)-1 && !r.conn.IsClosed():
				return r.giveBack(p)
			}
			return nil // the rest goes with the connection
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// giveBack waits until the queue has noticed, or the next page could overtake this one.
func (r *reader) giveBack(p *page) error {
	before, err := r.inspect(r.channel)
	if err == nil {
		err = p.channel.Close()
	}
	now, deadline := before, time.Now().Add(noticeTime)
	for err == nil && now.Consumers >= max(before.Consumers, 1) && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
		now, err = r.inspect(r.channel)
	}
	return err
}
