package main

// The case here sets a non-persistent Call against round trips made by hand.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/examples/benchmark/flows"
	"github.com/matsgen/matsgen/runtime/mats"
)

var nonPersistentCase = probeCase(func(ctx context.Context, p *probe) (string, error) {
	p.work = func(context.Context, *mats.Stage, int, flows.Order) error { return nil }
	if _, err := p.serve(ctx, p.hostEcho); err != nil {
		return "", err
	}
	echoBytes, bytesErr := bareEcho(ctx, p.env, 0, func(body []byte) ([]byte, error) { return body, nil })
	echoOrder, orderErr := bareEcho(ctx, p.env, 2, func(body []byte) ([]byte, error) {
		var o flows.Order
		if err := json.Unmarshal(body, &o); err != nil {
			return nil, err
		}
		return json.Marshal(o)
	})
	if err := errors.Join(bytesErr, orderErr); err != nil {
		return "", err
	}
	zeros := make([]byte, bodySize)
	ms, err := takeTurns(50, 200,
		func() error {
			_, err := p.Echo.Call(ctx, p.order, mats.NonPersistent(), mats.Interactive())
			return err
		},
		func() error {
			_, err := echoBytes(zeros)
			return err
		},
		func() error {
			body, err := json.Marshal(p.order)
			if err == nil {
				body, err = echoOrder(body)
			}
			if err != nil {
				return err
			}
			return json.Unmarshal(body, new(flows.Order))
		})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("a Call takes %.3f ms: %.2f times a bare round trip of %.3f ms, and %.2f times one of %.3f ms with the order as JSON",
		ms[0], ms[0]/ms[1], ms[1], ms[0]/ms[2], ms[2]), nil
})

// takeTurns returns the median milliseconds of each run. The order is shuffled,
// since a run's time depends on which came before it.
func takeTurns(rounds, each int, runs ...func() error) ([]float64, error) {
	all := make([][]time.Duration, len(runs))
	for range rounds {
		for _, i := range rand.Perm(len(runs)) {
			times, err := timeEach(each, runs[i])
			if err != nil {
				return nil, err
			}
			all[i] = append(all[i], times...)
		}
	}
	medians := make([]float64, len(runs))
	for i, times := range all {
		medians[i] = millis(median(times))
	}
	return medians, nil
}

// bareEcho returns a round trip over the classic queues numbered first and first+1,
// with no properties and no acknowledgements.
func bareEcho(ctx context.Context, e *env, first int, answer func([]byte) ([]byte, error)) (func([]byte) ([]byte, error), error) {
	const client, server = 0, 1
	queues := [...]string{e.queue(first + client), e.queue(first + server)}
	var channels [2]*amqp.Channel
	var deliveries [2]<-chan amqp.Delivery
	for i, queue := range queues {
		conn, err := amqp.Dial(e.Rabbit)
		if err == nil {
			channels[i], err = conn.Channel()
		}
		if err == nil {
			_, err = channels[i].QueueDeclare(queue, true, false, false, false, nil)
		}
		if err == nil {
			deliveries[i], err = channels[i].Consume(queue, "", true, false, false, false, nil)
		}
		if err != nil {
			return nil, err
		}
	}
	go func() {
		for d := range deliveries[server] {
			body, err := answer(d.Body)
			if err == nil {
				err = channels[server].PublishWithContext(ctx, "", queues[client], false, false, amqp.Publishing{Body: body})
			}
			if err != nil {
				e.fail(err)
			}
		}
	}()
	return func(request []byte) ([]byte, error) {
		if err := channels[client].PublishWithContext(ctx, "", queues[server], false, false, amqp.Publishing{Body: request}); err != nil {
			return nil, err
		}
		select {
		case d := <-deliveries[client]:
			return d.Body, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}, nil
}
