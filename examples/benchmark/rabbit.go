package main

import (
	"context"
	"fmt"
	"strings"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/internal/testserver"
	matsdriver "github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// onRabbit is the transport through the RabbitMQ server at a URL.
type onRabbit string

var quorum = amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum}

func (url onRabbit) forMats() matsdriver.Broker { return rabbit.New(string(url)) }

func (url onRabbit) forWatermill(_ context.Context, e *env) (message.Publisher, message.Subscriber, error) {
	config := wamqp.NewDurableQueueConfig(string(url))
	config.Queue.Arguments = quorum
	config.Consume.Qos.PrefetchCount = e.Settings[prefetch]
	config.Publish.ConfirmDelivery = true
	// Enough that no handler or forwarder waits for a channel.
	config.Publish.ChannelPoolSize = max(3*e.Settings[handlers], e.Settings[forwarders])

	publisher, err := wamqp.NewPublisher(config, millLog)
	if err != nil {
		return nil, nil, err
	}
	subscriber, err := wamqp.NewSubscriber(config, millLog)
	return publisher, subscriber, err
}

// awaitAcks has nothing to wait for, since RabbitMQ frees a consumer's prefetch only as it handles them.
func (onRabbit) awaitAcks(context.Context, string) error { return nil }

type rabbitServer struct{ *testserver.RabbitServer }

func startRabbit(ctx context.Context) (brokerServer, error) {
	server, err := testserver.StartRabbit(ctx)
	if err != nil {
		return nil, err
	}
	return rabbitServer{server}, nil
}

func (s rabbitServer) assign(j *job) { j.Rabbit = s.URL() }

func (s rabbitServer) describe() (string, error) {
	conn, err := amqp.Dial(s.URL())
	if err != nil {
		return "", err
	}
	defer conn.Close()
	return fmt.Sprintf("RabbitMQ %s", conn.Properties["version"]), nil
}

func (s rabbitServer) deleteQueues(ctx context.Context) error {
	list, err := s.Ctl(ctx, "list_queues", "--silent", "name")
	if err != nil {
		return err
	}
	return withChannel(s.URL(), func(channel *amqp.Channel) error {
		for line := range strings.Lines(list) {
			if strings.HasPrefix(line, "run") {
				if _, err := channel.QueueDelete(strings.TrimSpace(line), false, false, false); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func withChannel(url string, use func(*amqp.Channel) error) error {
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	return use(channel)
}
