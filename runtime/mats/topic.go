package mats

import (
	"context"
	"errors"
	"fmt"

	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/mailbox"
)

// Topic publishes events. Generated clients have one as a field, which a test
// may replace.
type Topic[Event any] interface {
	// Publish sends an event to every subscription, and to every replica that is
	// listening now. It joins a transaction as Send does. An event that reaches
	// nobody is dropped.
	Publish(ctx context.Context, event Event, options ...SendOption) error

	// ReplyTo makes the reply to a Request an event on this topic. A failure is
	// dead-lettered.
	ReplyTo() ReplyTo[Event]
}

// NewTopic is for generated code.
func NewTopic[Event any](node *Node, id string) Topic[Event] {
	return topic[Event]{terminator[Event]{node: node, id: id, event: true, mistake: flow.CheckEndpointID(id)}}
}

type topic[Event any] struct {
	to terminator[Event]
}

// String returns the id of the topic.
func (t topic[Event]) String() string { return t.to.id }

func (t topic[Event]) Publish(ctx context.Context, event Event, options ...SendOption) error {
	return t.to.Send(ctx, event, options...)
}

func (t topic[Event]) ReplyTo() ReplyTo[Event] {
	return ReplyTo[Event]{flow.Frame{To: t.to.id, Topic: true}, t.to.mistake}
}

// Subscribe hosts a durable subscription. It is for generated code.
func Subscribe[Event any](node *Node, topic, id string, handle func(context.Context, *Stage, Event) error, options []HostOption) {
	subscription := terminatorHandler(handle)
	subscription.topic = topic
	node.host(id, handle, options, subscription)
}

// A listener hears a topic on this node alone, outside any transaction.
type listener struct {
	topic string
	hear  func(ctx context.Context, body []byte) error
}

// Listen has this node hear a topic while it runs. It is for generated code.
func Listen[Event any](node *Node, topic string, handle func(context.Context, Event)) {
	l := &listener{topic: topic}
	l.hear = func(ctx context.Context, body []byte) error {
		e, err := flow.Decode(body)
		if err != nil || e.Expired(node.now()) {
			return err
		}
		event, err := flow.Unmarshal[Event](e.Data)
		if err == nil {
			handle(ctx, event)
		}
		return err
	}
	node.mu.Lock()
	defer node.mu.Unlock()
	if err := errors.Join(flow.CheckEndpointID(topic), node.checkImplementation(handle)); err != nil {
		node.noteMistake(fmt.Errorf("listen to %s: %w", topic, err))
		return
	}
	node.listeners = append(node.listeners, l)
}

func (n *Node) startListener(ctx context.Context, l *listener) error {
	events := mailbox.New(n.conn, n.app+"~listens.", l.topic)
	n.workers.Go(func() {
		events.Run(n.intake, func(body []byte) {
			if err := guarded(func() error { return l.hear(n.alive, body) }); err != nil {
				n.logger.Error("listener failed; event dropped", "topic", l.topic, "error", err)
			}
		})
	})
	if _, err := events.Address(ctx); err != nil {
		return fmt.Errorf("listen to %s: %w", l.topic, errors.Join(err, n.conn.Health()))
	}
	return nil
}
