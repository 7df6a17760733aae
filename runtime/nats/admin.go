package nats

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
)

// Admin implements [driver.Administrable]. JetStream gives its figures over the same connection,
// so there is no statistics URL.
func (b *Broker) Admin(client driver.Client, statsURL string) (driver.Admin, error) {
	if statsURL != "" {
		return nil, errors.New("nats: the server has no management URL; leave that out")
	}
	if _, err := hostsOf(b.url); err != nil {
		return nil, fmt.Errorf("nats: %w", err)
	}
	client.Name += " (looking)"
	return &admin{b, client}, nil
}

type admin struct {
	broker *Broker
	client driver.Client
}

// use runs work on a connection of its own.
func (a *admin) use(ctx context.Context, work func(*session) error) error {
	s, err := a.broker.open(ctx, a.client)
	if err == nil {
		defer s.nc.Close()
		err = work(s)
	}
	if err != nil {
		return fmt.Errorf("nats: %w", err)
	}
	return nil
}

func (a *admin) Queues(ctx context.Context) (queues []driver.QueueStats, _ error) {
	err := a.use(ctx, func(s *session) error {
		consumers, err := s.roster(ctx)
		if err != nil {
			return err
		}
		var delayed int
		var mu sync.Mutex
		var group errgroup.Group
		group.SetLimit(parallelCalls)
		topics := sync.OnceValues(func() (map[string]*jetstream.ConsumerInfo, error) { return s.subscriptions(ctx) })
		// A cluster lists no figures for a stream without a leader, but still has its name.
		ofQueues, silent := jetstream.WithStreamListSubject(s.names.all("queue")), map[string]bool{}
		names := s.js.StreamNames(ctx, ofQueues)
		for name := range names.Name() {
			silent[name] = true
		}
		streams := s.js.ListStreams(ctx, ofQueues)
		for stream := range streams.Info() {
			delete(silent, stream.Config.Name)
			name, found := s.names.nameIn("queue", stream.Config.Subjects[0])
			if !found {
				continue
			}
			group.Go(func() error {
				subscriptions, err := topics()
				stats := s.statsOf(ctx, stream, subscriptions[stream.Config.Name])
				early := s.early(ctx, name, stats.Unacked)
				pulling, hosted := consumers[name]
				stats.Name, stats.Consumers, stats.RatesOff, stats.Unacked = name, pulling, true, stats.Unacked-early
				if !hosted { // The server notices that a lease has run out only when it is asked for a message.
					stats.Ready, stats.Unacked = stats.Ready+stats.Unacked, 0
				}
				mu.Lock()
				defer mu.Unlock()
				queues, delayed = append(queues, stats), delayed+early
				return err
			})
		}
		err = errors.Join(names.Err(), streams.Err(), group.Wait())
		for name := range silent {
			if stream, unknown := s.stream(ctx, name); err == nil && (stream != nil || unknown != nil) { // It has not just been deleted.
				return fmt.Errorf("the stream %s gave no figures, as during an election", name)
			}
		}
		if delayed > 0 {
			queues = append(queues, driver.QueueStats{Name: driver.DelayQueue, Ready: delayed, RatesOff: true})
		}
		return err
	})
	return queues, err
}

// subscriptions returns the consumers of the topics, by name.
func (s *session) subscriptions(ctx context.Context) (map[string]*jetstream.ConsumerInfo, error) {
	topics, err := s.stream(ctx, s.names.topics)
	if topics == nil {
		return nil, err
	}
	byName, consumers := map[string]*jetstream.ConsumerInfo{}, topics.ListConsumers(ctx)
	for info := range consumers.Info() {
		byName[info.Name] = info
	}
	return byName, consumers.Err()
}

// statsOf adds up a queue's own stream and its subscription, which may be nil.
func (s *session) statsOf(ctx context.Context, stream *jetstream.StreamInfo, subscription *jetstream.ConsumerInfo) driver.QueueStats {
	stats := driver.QueueStats{Ready: int(stream.State.Msgs)}
	if stream.State.Consumers > 0 && stats.Ready > 0 {
		own, err := s.consumerInfo(ctx, stream.Config.Name, queueReaders)
		if stats.DepthUnknown = err != nil; own != nil {
			stats.Ready, stats.Unacked = int(own.NumPending), own.NumAckPending
		}
	}
	if subscription != nil {
		stats.Ready, stats.Unacked = stats.Ready+int(subscription.NumPending), stats.Unacked+subscription.NumAckPending
	}
	return stats
}

// early estimates how many of a queue's unacknowledged messages are not held, but wait for their time.
func (s *session) early(ctx context.Context, queue string, unacked int) int {
	if unacked == 0 {
		return 0
	}
	stream, _ := s.stream(ctx, s.names.of(queue))
	if stream == nil {
		return 0
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(s.names.delayed(queue)))
	if err != nil {
		return 0
	}
	return min(int(info.State.Subjects[s.names.delayed(queue)]), unacked)
}

// stream returns nil if there is none of that name.
func (s *session) stream(ctx context.Context, name string) (stream jetstream.Stream, _ error) {
	err := s.call(ctx, func(ctx context.Context) error {
		found, err := s.js.Stream(ctx, name)
		if err == nil {
			stream = found
		}
		return unlessMissing(err)
	})
	return stream, err
}

func (a *admin) Exists(ctx context.Context, queue string) (exists bool, _ error) {
	err := a.use(ctx, func(s *session) error {
		stream, err := s.stream(ctx, s.names.of(queue))
		if exists = stream != nil; exists || err != nil {
			return err
		}
		private, err := s.consumerInfo(ctx, s.names.private, s.names.of(queue))
		exists = private != nil
		return err
	})
	return exists, err
}

func (a *admin) Delete(ctx context.Context, queue string) (messages int, _ error) {
	err := a.use(ctx, func(s *session) error {
		name := s.names.of(queue)
		stream, err := s.stream(ctx, name)
		if stream == nil {
			return err
		}
		subscription, err := s.consumerInfo(ctx, s.names.topics, name)
		if err != nil {
			return err
		}
		stats := s.statsOf(ctx, stream.CachedInfo(), subscription)
		messages = stats.Ready + stats.Unacked
		// The subscription goes first, since it is found through the stream.
		if err := s.deleteConsumer(ctx, s.names.topics, name); err != nil {
			return err
		}
		return s.call(ctx, func(ctx context.Context) error { return unlessMissing(s.js.DeleteStream(ctx, name)) })
	})
	return messages, err
}
