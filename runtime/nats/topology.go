package nats

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// transient is the description of a transient queue's stream.
	transient = "transient"
	// declareTime is short, since a cluster does not answer a declaration that races another, and it is repeated anyway.
	declareTime = 4 * time.Second
	// privateLife is how long a private queue outlasts its node.
	privateLife = 5 * time.Minute
	// maxTransient bounds the memory of a transient queue that nobody consumes, since only a consumer drops what has expired.
	maxTransient = 1_000_000
)

// streamOf returns the stream that takes a destination's messages.
func (n names) streamOf(q driver.Queue) jetstream.StreamConfig {
	// If an operator sets a limit, a full stream must refuse messages rather than drop confirmed ones.
	config := jetstream.StreamConfig{Discard: jetstream.DiscardNew}
	switch q.Kind {
	case driver.Transient:
		config.Description, config.Storage, config.MaxMsgs, config.Discard = transient, jetstream.MemoryStorage, maxTransient, jetstream.DiscardOld
		fallthrough
	case driver.Durable:
		config.Name, config.Subjects, config.Retention = n.of(q.Name), []string{n.subjectOf(q), n.delayed(q.Name)}, jetstream.WorkQueuePolicy
	case driver.Private:
		config.Name, config.Subjects = n.private, []string{n.all("private")}
	default:
		config.Name, config.Subjects = n.topics, []string{n.all("topic")}
	}
	return config
}

var anyTopic = driver.Queue{Kind: driver.Topic}

// findOrCreate creates a stream or a bucket with three replicas, or with one on a server that is alone. It
// never settles for one in a cluster, where that would last beyond the outage that caused it.
func findOrCreate[T any](find func() (T, error), create func(replicas int) (T, error)) (T, error) {
	found, err := find()
	if !errors.Is(err, jetstream.ErrStreamNotFound) && !errors.Is(err, jetstream.ErrBucketNotFound) {
		return found, err
	}
	created, err := create(3)
	if api, ok := errors.AsType[*jetstream.APIError](err); ok && api.ErrorCode == codeNotClustered {
		created, err = create(1)
	}
	if err != nil { // Another node may have been first, which servers report in several ways.
		if found, again := find(); again == nil {
			return found, nil
		}
	}
	return created, err
}

func (s *session) findOrCreateStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	return findOrCreate(func() (jetstream.Stream, error) { return s.js.Stream(ctx, config.Name) },
		func(replicas int) (jetstream.Stream, error) {
			config := config
			if config.Replicas = replicas; replicas > 1 {
				config.Storage = jetstream.FileStorage // Replicas in memory may never elect a leader after a restart.
			}
			return s.js.CreateStream(ctx, config)
		})
}

// declareStream leaves an existing stream as it is, but for what [reconcile] changes, so an operator's changes stay.
func (s *session) declareStream(ctx context.Context, q driver.Queue, subjects ...string) (stream jetstream.Stream, _ error) {
	ctx, cancel := context.WithTimeout(ctx, declareTime)
	defer cancel()
	want := s.version.adapt(s.names.streamOf(q), q)
	want.Subjects = append(want.Subjects, subjects...)
	err := s.call(ctx, func(ctx context.Context) (err error) {
		if stream, err = s.findOrCreateStream(ctx, want); err != nil {
			return err
		}
		config, changed, err := reconcile(stream.CachedInfo().Config, want)
		if changed {
			stream, err = s.js.UpdateStream(ctx, config)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("declare %s%s: %w", s.names.prefix, q.Name, err)
	}
	return stream, nil
}

// reconcile adds the subjects that a stream lacks, and undoes what [version.adapt] did for an older server.
func reconcile(has, want jetstream.StreamConfig) (_ jetstream.StreamConfig, changed bool, _ error) {
	if changed = has.Description == aged && want.Description != aged; changed {
		has.Description, has.MaxAge = want.Description, want.MaxAge
	}
	if (has.Description == transient) != (want.Description == transient) || has.Retention != want.Retention || has.Storage != want.Storage && want.Description != transient {
		return has, false, refusal{fmt.Errorf("its stream %s has another retention, storage or description than this kind of queue", want.Name)}
	}
	for _, subject := range want.Subjects {
		if !slices.Contains(has.Subjects, subject) {
			has.Subjects, changed = append(has.Subjects, subject), true
		}
	}
	return has, changed, nil
}

// A tap is a consumer on the server, through which a queue gets some or all of its messages.
type tap struct {
	// on is a destination of the consumer's stream, and subjects are further ones that this must take.
	on       driver.Queue
	subjects []string
	config   jetstream.ConsumerConfig
}

func newTap(on driver.Queue, name, filter string) tap {
	config := jetstream.ConsumerConfig{
		Durable: name, FilterSubject: filter, AckPolicy: jetstream.AckExplicitPolicy, AckWait: leaseTime, MaxAckPending: -1, MaxWaiting: 1 << 16,
	}
	if filter != "" {
		config.DeliverPolicy = jetstream.DeliverNewPolicy
	}
	return tap{on: on, config: config}
}

// tapsOf returns those of a source, and that of a topic to which an earlier one has subscribed its queue.
func (s *session) tapsOf(ctx context.Context, source driver.Source) ([]tap, error) {
	q, name, form := source.Queue, s.names.of(source.Queue.Name), envelopes
	if source.Plain {
		form = allForNodes
	}
	own, ofTopic := newTap(q, queueReaders, ""), newTap(anyTopic, name, s.names.topic(form, source.Topic))
	switch {
	case q.Kind == driver.Private:
		if own = newTap(q, name, s.names.subjectOf(q)); source.Topic != "" {
			own = ofTopic
		}
		own.config.InactiveThreshold = privateLife
		return []tap{own}, nil
	case source.Topic != "":
		return []tap{own, ofTopic}, nil
	case source.Plain:
		own.subjects = []string{s.names.subject("json", q.Name)}
	}
	earlier, err := s.consumerInfo(ctx, s.names.topics, name)
	if earlier == nil {
		return []tap{own}, err
	}
	return []tap{own, newTap(anyTopic, name, earlier.Config.FilterSubject)}, nil
}

// consumerInfo returns nil if there is no such consumer.
func (s *session) consumerInfo(ctx context.Context, stream, name string) (info *jetstream.ConsumerInfo, _ error) {
	err := s.call(ctx, func(ctx context.Context) error {
		consumer, err := s.js.Consumer(ctx, stream, name)
		if err == nil {
			info = consumer.CachedInfo()
		}
		return unlessMissing(err)
	})
	return info, err
}

func unlessMissing(err error) error {
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrConsumerNotFound) {
		return nil
	}
	return err
}

// declareTap returns the consumer that there was, or reports that it was missing, also with an error.
func (s *session) declareTap(ctx context.Context, t tap) (_ *jetstream.ConsumerInfo, missing bool, _ error) {
	stream, err := s.declareStream(ctx, t.on, t.subjects...)
	if err != nil {
		return nil, false, err
	}
	ctx, cancel := context.WithTimeout(ctx, declareTime)
	defer cancel()
	info, err := s.consumerInfo(ctx, stream.CachedInfo().Config.Name, t.config.Durable)
	switch {
	case err != nil:
		return nil, false, err
	case info == nil:
		// A member that meets a work queue's removals as it restarts applies them to the consumer on its disk,
		// refuses the leader's newer state, and once it leads forgets the messages that were held meanwhile.
		// Such a consumer need not be on disk, since its stream has just what is unacknowledged.
		has := stream.CachedInfo().Config
		t.config.MemoryStorage = has.Replicas > 1 && has.Retention == jetstream.WorkQueuePolicy
		return nil, true, s.call(ctx, func(ctx context.Context) error { _, err := stream.CreateConsumer(ctx, t.config); return err })
	case info.Config.FilterSubject != t.config.FilterSubject:
		return nil, false, fmt.Errorf("%w: the queue is subscribed to %s; give the subscription a new id, or retire it first", driver.ErrRefused, info.Config.FilterSubject)
	}
	return info, false, nil
}

func (s *session) deleteConsumer(ctx context.Context, stream, name string) error {
	return s.call(ctx, func(ctx context.Context) error { return unlessMissing(s.js.DeleteConsumer(ctx, stream, name)) })
}

// declareBucket returns a key-value bucket whose entries last for ttl, or for ever with 0.
func (s *session) declareBucket(ctx context.Context, name string, ttl time.Duration) (bucket jetstream.KeyValue, _ error) {
	err := s.call(ctx, func(ctx context.Context) (err error) {
		bucket, err = findOrCreate(func() (jetstream.KeyValue, error) { return s.js.KeyValue(ctx, name) },
			func(replicas int) (jetstream.KeyValue, error) {
				return s.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: name, TTL: ttl, Replicas: replicas})
			})
		return err
	})
	return bucket, err
}
