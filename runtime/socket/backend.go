package socket

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/socket/internal/eventlog"
	"github.com/matsgen/matsgen/runtime/socket/internal/replies"
)

const (
	// queryTime bounds a reading of the database outside a stage.
	queryTime = 5 * time.Second
	// batchSize is how many replies or events share a transaction, when so many are waiting.
	batchSize = 100
)

// A backend is a bridge's side of the node: the stages that store replies and events, and
// the notices by which every replica learns of those.
type backend struct {
	node   *mats.Node
	logger *slog.Logger
	// stem begins the id of each of its stages, and prefix is the node's.
	stem, prefix string

	notices notifier
	waiters *replies.Waiters
	feeds   map[eventlog.Log]follower
	failing atomic.Bool
}

type follower interface {
	Follow(ctx context.Context, seq int64) error
}

// A replyFlow is at the terminator that gets the answers. Its state is the id of the call.
type replyFlow struct {
	*mats.Stage
	State string
}

func hostBackend(node *mats.Node, name string, logger *slog.Logger) *backend {
	described := node.Describe()
	b := &backend{
		node: node, logger: logger, stem: described.App + "." + name + ".", prefix: described.Prefix,
		waiters: replies.NewWaiters(node.DB()), feeds: map[eventlog.Log]follower{},
	}
	b.notices.topic = codegen.NewTopic[notice](node, b.stem+"stored")
	codegen.Listen(node, b.stem+"stored", b.hear, mats.OnGap(func(context.Context) {})) // Polling makes up for it.
	codegen.HostStages(node, b.replyID(), b, storeOptions(),
		codegen.StartStep((*backend).takeReply).Catch((*backend).takeFailure))
	mats.Schedule(node, b.stem+"prune", "*/5 * * * *", "UTC", b.prune)
	return b
}

// storeOptions never give up, since a client would not hear of a dead letter.
func storeOptions() []mats.HostOption {
	return []mats.HostOption{mats.Batch(batchSize), mats.Retry(mats.RetryPolicy{Attempts: mats.UntilSuccessful, MaxDelay: 30 * time.Second})}
}

func (b *backend) replyID() string { return b.stem + "reply" }

func (b *backend) takeReply(ctx context.Context, f *replyFlow, reply json.RawMessage) (mats.Outcome, error) {
	return b.take(ctx, f, replies.Answer{Reply: reply})
}

func (b *backend) takeFailure(ctx context.Context, f *replyFlow, failure *mats.Failure) (mats.Outcome, error) {
	return b.take(ctx, f, replies.Answer{Failure: failure})
}

// take need not wait for its commit to hand an answer over: the endpoint has committed that already.
// If the socket here turns out to be dead, its successor finds the answer by polling.
func (b *backend) take(ctx context.Context, f *replyFlow, answer replies.Answer) (mats.Outcome, error) {
	if f.State == "" {
		return mats.Outcome{}, mats.Refuse(errors.New("the message answers no call from a socket"))
	}
	switch call := f.State; {
	case b.waiters.Deliver(call, answer):
	case len(answer.Reply) <= maxNoticed:
		b.notices.answer(call, &answer)
	default:
		f.AfterCommit(func(context.Context) error { b.notices.answer(call, nil); return nil })
	}
	if err := replies.Store(ctx, f.Tx(), f.State, answer); err != nil {
		return mats.Outcome{}, err
	}
	return codegen.EndOutcome(f.Stage)
}

// A decoded event has as its body only the fields of its Go type.
type decoded[Event any] struct {
	event Event
	body  []byte
}

// hostFeed has a topic's events written to a log as they come, and returns this replica's feed
// of that. An event that this replica cannot decode is nil there.
func hostFeed[Event any](b *backend, topic string) *eventlog.Feed[*decoded[Event]] {
	id := b.stem + topic
	log := eventlog.Log(b.prefix + id)
	// With one replica and one worker at a time, the log keeps the broker's order.
	options := append(storeOptions(), mats.SingleActive(), mats.Concurrency(1))
	codegen.Subscribe(b.node, topic, id, func(ctx context.Context, s *mats.Stage, body json.RawMessage) error {
		seq, err := log.Append(ctx, s.Tx(), s.IdempotencyKey(), body)
		if err != nil {
			return err
		}
		s.AfterCommit(func(context.Context) error { b.notices.event(log, seq); return nil })
		return nil
	}, options)
	feed := eventlog.NewFeed(b.node.DB(), log, func(stored []byte) *decoded[Event] {
		event, body, err := recode[Event](stored)
		if err != nil {
			b.logger.Error("a stored event cannot be decoded, so clients are told of a gap", "topic", topic, "error", err)
			return nil
		}
		return &decoded[Event]{event, body}
	})
	b.feeds[log] = feed
	return feed
}

func (b *backend) prune(ctx context.Context, s *mats.Stage, _ time.Time) error {
	for log := range b.feeds {
		if err := log.Prune(ctx, s.Tx()); err != nil {
			return err
		}
	}
	return replies.Prune(ctx, s.Tx())
}

func (b *backend) hear(ctx context.Context, n notice) {
	for call, answer := range n.Answers {
		if answer != nil {
			b.waiters.Deliver(call, *answer)
		} else {
			b.checkAnswer(ctx, call)
		}
	}
	for log, seq := range n.Logs {
		if feed := b.feeds[log]; feed != nil {
			_ = b.query(ctx, func(ctx context.Context) error { return feed.Follow(ctx, seq) })
		}
	}
}

// checkAnswer leaves a failure to the next poll.
func (b *backend) checkAnswer(ctx context.Context, call string) {
	_ = b.query(ctx, func(ctx context.Context) error { return b.waiters.Check(ctx, call) })
}

func (b *backend) poll() {
	err := b.query(context.Background(), func(ctx context.Context) error {
		err := b.waiters.Poll(ctx, time.Now())
		for _, feed := range b.feeds {
			err = errors.Join(err, feed.Follow(ctx, 0))
		}
		return err
	})
	if err == nil && b.failing.Swap(false) {
		b.logger.Info("the bridge reads its database again")
	}
}

// query reads the database within a time limit, and logs the first of a series of failures.
func (b *backend) query(ctx context.Context, read func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, queryTime)
	defer cancel()
	err := read(limited)
	if err != nil && ctx.Err() == nil && !b.failing.Swap(true) {
		b.logger.Warn("the bridge cannot read its database, so replies and events are delayed", "error", err)
	}
	return err
}
