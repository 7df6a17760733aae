package main

import (
	"context"
	"encoding/json"
	"strconv"

	natsio "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/matsgen/matsgen/examples/benchmark/flows"
)

const flowHeader = "Flow"

func (url onNATS) startChain(ctx context.Context, e *env, work hop) (_ starter, err error) {
	if err := url.declareStreams(ctx, e); err != nil {
		return nil, err
	}
	var conns [services]jetstream.JetStream
	for i := range conns {
		if conns[i], err = url.connect(); err != nil {
			return nil, err
		}
	}
	for step, service := range route {
		for range e.Settings[handlers] {
			if err := consumeStream(ctx, e, conns[service], step, work); err != nil {
				return nil, err
			}
		}
	}
	return func(ctx context.Context, o flows.Order) error {
		body, err := json.Marshal(o)
		if err == nil {
			header := natsio.Header{flowHeader: {strconv.FormatInt(o.ID, 10)}}
			_, err = conns[shopService].PublishMsg(ctx, &natsio.Msg{Subject: e.queue(0), Header: header, Data: body})
		}
		return err
	}, nil
}

// consumeStream starts a subscriber that goes on to the next message while the server stores a successor.
func consumeStream(ctx context.Context, e *env, js jetstream.JetStream, step int, work hop) error {
	consumer, err := pullConsumer(ctx, js, e.queue(step))
	if err != nil {
		return err
	}
	type handled struct {
		jetstream.Msg
		successor jetstream.PubAckFuture // nil at the last step
	}
	pending := make(chan handled, e.Settings[prefetch])
	go func() {
		for h := range pending {
			err := stored(h.successor)
			if err == nil {
				err = h.Ack()
			}
			if err != nil {
				e.fail(err)
				return
			}
		}
	}()
	next := e.queue(step + 1)
	_, err = consumer.Consume(func(msg jetstream.Msg) {
		e.enter(int64(number(msg.Headers().Get(flowHeader))), step)
		h := handled{Msg: msg}
		body, err := work(step, msg.Data())
		if err == nil && step != lastStep {
			h.successor, err = js.PublishMsgAsync(&natsio.Msg{Subject: next, Header: msg.Headers(), Data: body})
		}
		if err != nil {
			e.fail(err)
			return
		}
		pending <- h
	}, jetstream.PullMaxMessages(e.Settings[prefetch]))
	return err
}

func stored(ack jetstream.PubAckFuture) error {
	if ack == nil {
		return nil
	}
	select {
	case <-ack.Ok():
		return nil
	case err := <-ack.Err():
		return err
	}
}
