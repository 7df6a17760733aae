package main

import (
	"context"
	"fmt"
	"regexp"

	"github.com/ThreeDotsLabs/watermill"
	wpull "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/jetstream"
	wpush "github.com/ThreeDotsLabs/watermill-nats/v2/pkg/nats"
	"github.com/ThreeDotsLabs/watermill/message"
	natsio "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/matsgen/matsgen/internal/testserver"
	matsdriver "github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/nats"
)

// onNATS is the transport through the NATS server at a URL.
type onNATS string

// consumerName names the one durable consumer of a step's stream.
const consumerName = "workers"

func (url onNATS) forMats() matsdriver.Broker { return nats.New(string(url)) }

// forWatermill uses either of the adapter's two packages. Neither is set to wait
// for the server's answer to an acknowledgement, as nothing does on RabbitMQ.
func (url onNATS) forWatermill(ctx context.Context, e *env) (message.Publisher, message.Subscriber, error) {
	// The adapter's own provisioning would look the stream up at every publish.
	if err := url.declareStreams(ctx, e); err != nil {
		return nil, nil, err
	}
	if e.Settings[pull] == 1 {
		return url.pullingAdapter(e)
	}
	return url.pushingAdapter(e)
}

func (url onNATS) pushingAdapter(e *env) (message.Publisher, message.Subscriber, error) {
	publisher, err := wpush.NewPublisher(wpush.PublisherConfig{URL: string(url)}, millLog)
	if err != nil {
		return nil, nil, err
	}
	subscriber, err := wpush.NewSubscriber(wpush.SubscriberConfig{
		URL:              string(url),
		QueueGroupPrefix: consumerName,
		JetStream: wpush.JetStreamConfig{
			DurablePrefix: consumerName,
			AckAsync:      true,
			// Without ManualAck, nats.go would acknowledge each message a second time.
			SubscribeOptions: []natsio.SubOpt{natsio.ManualAck(), natsio.MaxAckPending(e.Settings[handlers] * e.Settings[prefetch])},
		},
	}, millLog)
	return publisher, subscriber, err
}

func (url onNATS) pullingAdapter(e *env) (message.Publisher, message.Subscriber, error) {
	publisher, err := wpull.NewPublisher(wpull.PublisherConfig{URL: string(url), Logger: millLog})
	if err != nil {
		return nil, nil, err
	}
	subscriber, err := wpull.NewSubscriber(wpull.SubscriberConfig{
		URL: string(url),
		// Any other logger would get a line for each message.
		Logger:   watermill.NopLogger{},
		AckAsync: true,
		ResourceInitializer: func(ctx context.Context, js jetstream.JetStream, stream string) (jetstream.Consumer, func(context.Context, watermill.LoggerAdapter), error) {
			consumer, err := pullConsumer(ctx, js, stream)
			return consumer, nil, err
		},
		ConsumeOptions: []jetstream.PullConsumeOpt{jetstream.PullMaxMessages(e.Settings[prefetch])},
	})
	return publisher, subscriber, err
}

// declareStreams makes sure that each step has a stream on file.
func (url onNATS) declareStreams(ctx context.Context, e *env) error {
	js, err := url.connect()
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	config := jetstream.StreamConfig{Storage: jetstream.FileStorage, Retention: jetstream.LimitsPolicy}
	if usesWorkQueues(e.Variant) {
		config.Retention = jetstream.WorkQueuePolicy
	}
	for step := range orderSteps {
		config.Name = e.queue(step) // and so its subject
		if _, err := js.CreateStream(ctx, config); err != nil {
			return err
		}
	}
	return nil
}

// pullConsumer has no limit of its own on unacknowledged messages, since each subscriber has one.
func pullConsumer(ctx context.Context, js jetstream.JetStream, stream string) (jetstream.Consumer, error) {
	return js.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{Durable: consumerName, MaxAckPending: -1})
}

// awaitAcks matters because the server goes on delivering while acknowledgements wait for their flush.
func (url onNATS) awaitAcks(ctx context.Context, run string) error {
	js, err := url.connect()
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	ofRun := regexp.MustCompile(`^` + run + `\D`)
	streams := js.StreamNames(ctx)
	for name := range streams.Name() {
		if !ofRun.MatchString(name) {
			continue
		}
		stream, err := js.Stream(ctx, name)
		if err == nil {
			err = poll(ctx, func() (bool, error) {
				consumers, pending := stream.ListConsumers(ctx), 0
				for info := range consumers.Info() {
					pending += info.NumAckPending
				}
				return pending == 0, consumers.Err()
			})
		}
		if err != nil {
			return err
		}
	}
	return streams.Err()
}

func (url onNATS) connect() (jetstream.JetStream, error) {
	conn, err := natsio.Connect(string(url))
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn)
}

type natsServer struct {
	*testserver.NATSServer
	flushing string // in words
}

func startNATS(ctx context.Context, defaultSync bool) (brokerServer, error) {
	options, flushing := []testserver.NATSOption{testserver.NATSSyncAlways()}, "sync_interval: always"
	if defaultSync {
		options, flushing = nil, "its default sync_interval"
	}
	server, err := testserver.StartNATS(ctx, options...)
	if err != nil && !defaultSync {
		return nil, fmt.Errorf("start NATS 2.10 or later, which MATSGEN_NATS_SERVER can name: %w", err)
	} else if err != nil {
		return nil, err
	}
	return natsServer{server, flushing}, nil
}

func (s natsServer) assign(j *job) { j.NATS = s.URL() }

func (s natsServer) describe() (string, error) {
	conn, err := natsio.Connect(s.URL())
	if err != nil {
		return "", err
	}
	defer conn.Close()
	return "NATS " + conn.ConnectedServerVersion() + " with " + s.flushing, nil
}

func (s natsServer) deleteQueues(ctx context.Context) error {
	js, err := onNATS(s.URL()).connect()
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	streams := js.StreamNames(ctx)
	for name := range streams.Name() {
		if err := js.DeleteStream(ctx, name); err != nil {
			return err
		}
	}
	return streams.Err()
}
