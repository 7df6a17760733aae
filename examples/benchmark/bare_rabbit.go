package main

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/examples/benchmark/flows"
)

func (url onRabbit) startChain(ctx context.Context, e *env, work hop) (_ starter, err error) {
	var conns [services]*amqp.Connection
	for i := range conns {
		if conns[i], err = amqp.Dial(string(url)); err != nil {
			return nil, err
		}
	}
	first, err := confirming(conns[shopService])
	if err != nil {
		return nil, err
	}
	for step, service := range route {
		if _, err := first.QueueDeclare(e.queue(step), true, false, false, false, quorum); err != nil {
			return nil, err
		}
		for range e.Settings[handlers] {
			if err := consume(ctx, e, conns[service], step, work); err != nil {
				return nil, err
			}
		}
	}
	return func(ctx context.Context, o flows.Order) error {
		body, err := json.Marshal(o)
		if err != nil {
			return err
		}
		confirm, err := publish(ctx, first, e.queue(0), strconv.FormatInt(o.ID, 10), body)
		if err != nil {
			return err
		}
		return confirmed(confirm)
	}, nil
}

// handled is a delivery that may be acknowledged once its successor is confirmed.
type handled struct {
	tag     uint64
	confirm *amqp.DeferredConfirmation // nil at the last step
}

// consume starts a consumer that never waits for a confirm.
func consume(ctx context.Context, e *env, conn *amqp.Connection, step int, work hop) error {
	channel, err := confirming(conn)
	if err != nil {
		return err
	}
	if err := channel.Qos(e.Settings[prefetch], 0, false); err != nil {
		return err
	}
	deliveries, err := channel.Consume(e.queue(step), "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	pending := make(chan handled, e.Settings[prefetch])
	next := e.queue(step + 1)
	go func() { e.fail(acknowledge(channel, pending)) }()
	go func() {
		for d := range deliveries {
			e.enter(int64(number(d.CorrelationId)), step)
			h := handled{tag: d.DeliveryTag}
			body, err := work(step, d.Body)
			if err == nil && step != lastStep {
				h.confirm, err = publish(ctx, channel, next, d.CorrelationId, body)
			}
			if err != nil {
				e.fail(err)
				return
			}
			pending <- h
		}
		e.fail(amqp.ErrClosed)
	}()
	return nil
}

// acknowledge covers all the deliveries that are ready with one frame.
func acknowledge(channel *amqp.Channel, pending <-chan handled) error {
	for {
		h := <-pending
		err := confirmed(h.confirm)
		for n := len(pending); n > 0 && err == nil; n-- {
			h = <-pending
			err = confirmed(h.confirm)
		}
		if err == nil {
			err = channel.Ack(h.tag, true)
		}
		if err != nil {
			return err
		}
	}
}

func confirming(conn *amqp.Connection) (*amqp.Channel, error) {
	channel, err := conn.Channel()
	if err != nil {
		return nil, err
	}
	return channel, channel.Confirm(false)
}

func publish(ctx context.Context, channel *amqp.Channel, queue, id string, body []byte) (*amqp.DeferredConfirmation, error) {
	return channel.PublishWithDeferredConfirmWithContext(ctx, "", queue, false, false,
		amqp.Publishing{DeliveryMode: amqp.Persistent, CorrelationId: id, Body: body})
}

func confirmed(confirm *amqp.DeferredConfirmation) error {
	if confirm != nil && !confirm.Wait() {
		return errors.New("the broker did not confirm a message")
	}
	return nil
}
