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
	switch q.Kind {
	case driver.Durable:
		return jetstream.StreamConfig{Name: n.of(q.Name), Subjects: []string{n.subjectOf(q), n.delayed(q.Name)}, Retention: jetstream.WorkQueuePolicy}
	case driver.Transient:
		config := n.streamOf(driver.Queue{Name: q.Name})
		config.Description, config.Storage, config.MaxMsgs = transient, jetstream.MemoryStorage, maxTransient
		return config
	case driver.Private:
		return jetstream.StreamConfig{Name: n.private, Subjects: []string{n.all("private")}, Retention: jetstream.InterestPolicy}
	default:
		return jetstream.StreamConfig{Name: n.topics, Subjects: []string{n.all("topic")}, Retention: jetstream.InterestPolicy}
	}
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

// declareStream leaves an existing stream as it is, but for adding subjects, so an operator's changes stay.
func (s *session) declareStream(ctx context.Context, q driver.Queue, subjects ...string) (stream jetstream.Stream, _ error) {
	ctx, cancel := context.WithTimeout(ctx, declareTime)
	defer cancel()
	want := s.names.streamOf(q)
	want.Subjects = append(want.Subjects, subjects...)
	err := s.call(ctx, func(ctx context.Context) (err error) {
		stream, err = findOrCreate(func() (jetstream.Stream, error) { return s.js.Stream(ctx, want.Name) },
			func(replicas int) (jetstream.Stream, error) {
				config := want
				if config.Replicas = replicas; replicas > 1 {
					config.Storage = jetstream.FileStorage // Replicas in memory may never elect a leader after a restart.
				}
				return s.js.CreateStream(ctx, config)
			})
		if err != nil {
			return err
		}
		has := stream.CachedInfo().Config
		if (has.Description == transient) != (want.Description == transient) || has.Retention != want.Retention || has.Storage != want.Storage && want.Description != transient {
			return refusal{fmt.Errorf("its stream %s has another retention, storage or description than this kind of queue", want.Name)}
		}
		if lacking := slices.DeleteFunc(want.Subjects, func(subject string) bool { return slices.Contains(has.Subjects, subject) }); len(lacking) > 0 {
			has.Subjects = append(has.Subjects, lacking...)
			stream, err = s.js.UpdateStream(ctx, has)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("declare %s%s: %w", s.names.prefix, q.Name, err)
	}
	return stream, nil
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
		// A member that restarts with a consumer from its disk may refuse the leader's newer state, and later
		// drop the messages that were held meanwhile. A work queue can do without, since it keeps all that is
		// unacknowledged. The other streams keep only what a consumer awaits, so theirs must stay on disk.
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
