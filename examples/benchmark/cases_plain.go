package main

// The cases here measure what plain JSON costs those who use it, and those who do not.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/examples/benchmark/flows"
	matsdriver "github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

var plainCallCase = probeCase(func(ctx context.Context, p *probe) (string, error) {
	p.work = func(context.Context, *mats.Stage, int, flows.Order) error { return nil }
	if _, err := p.serve(ctx, p.hostEcho); err != nil {
		return "", err
	}
	plainCall, err := p.plainCaller(ctx)
	if err != nil {
		return "", err
	}
	return p.compareRuns("a plain call", "a Call", func() error { return plainCall(p.order) }, func() error { return p.call(ctx, p.order) })
})

// plainEventsCase publishes to a topic with one subscription in Go, and none in another language.
func plainEventsCase(size int) caseFunc {
	return probeCase(func(ctx context.Context, p *probe) (string, error) {
		p.order = sampleOrder(size)
		return p.compareEvents(ctx)
	})
}

func (p *probe) compareEvents(ctx context.Context) (string, error) {
	var handled sync.Map // of channels, by the event's id
	if _, err := p.serve(ctx, func(node *mats.Node) {
		flows.SubscribeNoted(node, "Probe.hear", func(_ context.Context, _ *mats.Stage, o flows.Order) error {
			if done, first := handled.LoadAndDelete(o.ID); first {
				close(done.(chan struct{}))
			}
			return nil
		})
	}); err != nil {
		return "", err
	}
	uncopied, err := p.newNode("uncopied", withoutPlain{rabbit.New(p.Rabbit)}, p.clientStore)
	if err == nil {
		err = uncopied.Start(ctx)
	}
	if err != nil {
		return "", err
	}
	var last atomic.Int64
	publisher := func(node *mats.Node) func() error {
		topic := flows.NewProbeClient(node).Noted
		return func() error {
			o, done := p.order, make(chan struct{})
			o.ID = last.Add(1)
			handled.Store(o.ID, done)
			if err := node.Transact(ctx, func(ctx context.Context, _ mats.Tx) error { return topic.Publish(ctx, o) }); err != nil {
				return err
			}
			select {
			case <-done:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
	return p.compareRuns("an event with its plain copy", "one without", publisher(p.client), publisher(uncopied))
}

// withoutPlain is a broker on which a node makes no plain copy of its events.
type withoutPlain struct{ matsdriver.Broker }

type connWithoutPlain struct{ matsdriver.Conn }

func (b withoutPlain) Connect(ctx context.Context, client matsdriver.Client) (matsdriver.Conn, error) {
	conn, err := b.Broker.Connect(ctx, client)
	return connWithoutPlain{conn}, err
}

func (c connWithoutPlain) Capabilities() matsdriver.Capabilities {
	has := c.Conn.Capabilities()
	has.Plain = false
	return has
}

// compareRuns times two runs in turns, alone and with many in flight, for a few windows.
func (e *env) compareRuns(name, baseName string, run, base func() error) (string, error) {
	const inFlight, each = 32, 8
	loaded := func(run func() error) func() error {
		return func() error {
			var group errgroup.Group
			for range inFlight {
				group.Go(func() error {
					_, err := timeEach(each, run)
					return err
				})
			}
			return group.Wait()
		}
	}
	if err := errors.Join(loaded(run)(), loaded(base)()); err != nil { // This warms both up.
		return "", err
	}
	rounds := max(1, int(e.Window/(100*time.Millisecond)))
	alone, aloneErr := takeTurns(rounds, 25, run, base)
	busy, busyErr := takeTurns(rounds, 1, loaded(run), loaded(base))
	if err := errors.Join(aloneErr, busyErr); err != nil {
		return "", err
	}
	return fmt.Sprintf("%s takes %.2f ms: %.2f times %s; with %d in flight, %.0f a second, and %.2f times as long",
		name, alone[0], alone[0]/alone[1], baseName, inFlight, inFlight*each*1000/busy[0], busy[0]/busy[1]), nil
}

// plainCaller returns a call of Probe.echo that is as safe as a Call: the broker confirms its request.
func (p *probe) plainCaller(ctx context.Context) (func(flows.Order) error, error) {
	const replyTo = "amq.rabbitmq.reply-to"
	conn, err := amqp.Dial(p.Rabbit)
	if err != nil {
		return nil, err
	}
	channel, err := conn.Channel()
	if err != nil {
		return nil, err
	}
	replies, err := channel.Consume(replyTo, "", true, false, false, false, nil)
	if err := errors.Join(err, channel.Confirm(false)); err != nil {
		return nil, err
	}
	var waiting sync.Map // of channels, by correlation id
	go func() {
		for d := range replies {
			if reply, first := waiting.LoadAndDelete(d.CorrelationId); first {
				reply.(chan amqp.Delivery) <- d
			}
		}
	}()
	var last atomic.Int64
	return func(o flows.Order) error {
		id, reply := strconv.FormatInt(last.Add(1), 10), make(chan amqp.Delivery, 1)
		waiting.Store(id, reply)
		body, err := json.Marshal(o)
		if err != nil {
			return err
		}
		request := amqp.Publishing{MessageId: id, CorrelationId: id, ReplyTo: replyTo, DeliveryMode: amqp.Persistent, Body: body}
		confirm, err := channel.PublishWithDeferredConfirm(p.Run+".~json", "Probe.echo", false, false, request)
		if err != nil {
			return err
		}
		if !confirm.Wait() {
			return errors.New("the broker rejected a plain call")
		}
		select {
		case d := <-reply:
			if d.Type != "" {
				return fmt.Errorf("a plain call failed: %s", d.Body)
			}
			return json.Unmarshal(d.Body, new(flows.Order))
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}, nil
}
