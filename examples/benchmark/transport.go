package main

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	matsdriver "github.com/matsgen/matsgen/runtime/driver"
)

// A transport is all that differs in a variant from one broker to the other.
type transport interface {
	forMats() matsdriver.Broker
	// forWatermill connects one service. Its publisher waits until the broker has stored a message.
	forWatermill(context.Context, *env) (message.Publisher, message.Subscriber, error)
	// startChain consumes a queue for each step with the broker's own client, on a connection for each service.
	startChain(context.Context, *env, hop) (starter, error)
	// awaitAcks waits until the broker has worked off the acknowledgements of a run.
	awaitAcks(ctx context.Context, run string) error
}

func (j job) transport() transport {
	if j.NATS != "" {
		return onNATS(j.NATS)
	}
	return onRabbit(j.Rabbit)
}
