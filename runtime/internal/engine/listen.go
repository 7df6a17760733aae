package engine

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/internal/lifecycle"
	"github.com/matsgen/matsgen/runtime/internal/mailbox"
)

const listenerFailed = "listener failed; event dropped"

// A listener hears a topic on one node alone, outside any transaction.
type listener struct {
	topic string
	hear  func(ctx context.Context, m driver.Message) error
	// gap is nil for a listener that can do without the messages it misses.
	gap func(ctx context.Context)
}

// A ListenOption is a mats.ListenOption.
type ListenOption interface{ adjustListener(*listener) }

// OnGap is the option of mats.OnGap.
type OnGap func(context.Context)

func (f OnGap) adjustListener(l *listener) {
	if f != nil {
		l.gap = f
	}
}

// Listen has a node hear a topic while it runs.
func Listen[Event any, O ListenOption](n *Node, topic string, handle func(context.Context, Event), options []O) {
	handleData := func(ctx context.Context, data []byte) error {
		event, err := jsonvalue.Unmarshal[Event](data)
		if err == nil {
			handle(ctx, event)
		}
		return err
	}
	l := listener{topic: topic}
	l.gap = func(context.Context) { n.config.Logger.Warn("listener may have missed events", "topic", topic) }
	l.hear = func(ctx context.Context, m driver.Message) error {
		return n.hearEvent(ctx, topic, m, reflect.TypeFor[Event](), handleData)
	}
	for _, option := range options {
		option.adjustListener(&l)
	}
	n.register("listen to "+topic, handle, func(r *registry) error {
		r.listeners = append(r.listeners, l)
		return flow.CheckEndpointID(topic)
	})
}

// listen returns once the listener is receiving, and ctx bounds only that.
func (n *Node) listen(ctx context.Context, conn driver.Conn, l listener) error {
	events := mailbox.New(conn, flow.ListenerQueueStem(n.config.App), l.topic)
	events.Plain = l.topic != flow.ControlTopic
	running := n.life.Until(lifecycle.Disconnecting)
	if l.gap != nil {
		events.OnGap = func() { n.tellOfGap(running, l) }
	}
	n.life.Workers.Go(func() {
		events.Run(n.life.Until(lifecycle.Draining), func(m driver.Message) {
			err := fault.Recover(func() error { return l.hear(running, m) })
			if err != nil && !errors.Is(err, errNotHeard) {
				n.config.Logger.Error(listenerFailed, "topic", l.topic, "error", err)
			}
			if err != nil && l.gap != nil {
				n.tellOfGap(running, l)
			}
		})
	})
	if _, err := events.Address(ctx); err != nil {
		return fmt.Errorf("listen to %s: %w", l.topic, errors.Join(err, conn.Health()))
	}
	return nil
}

func (n *Node) tellOfGap(ctx context.Context, l listener) {
	err := fault.Recover(func() error {
		l.gap(context.WithValue(ctx, heardKey{}, Heard{Topic: l.topic}))
		return nil
	})
	if err != nil {
		n.config.Logger.Error("listener failed to handle a gap", "topic", l.topic, "error", err)
	}
}

// errNotHeard is for an event that was dropped, and of which nothing is left to log.
var errNotHeard = errors.New("the event was not heard")

// hearEvent gives the data of an event to handle. It logs that function's failure itself, since
// only here is the trace id known.
func (n *Node) hearEvent(ctx context.Context, topic string, m driver.Message, input reflect.Type, handle func(context.Context, []byte) error) error {
	e, err := n.envelopeOf(&m, topic, true, input)
	if err != nil {
		return err
	}
	if e.Expired(n.now()) {
		return errNotHeard
	}
	ctx = context.WithValue(ctx, heardKey{}, Heard{topic, e.Flow.TraceID})
	if err := fault.Recover(func() error { return handle(ctx, e.Data) }); err != nil {
		n.config.Logger.Error(listenerFailed, "traceId", e.Flow.TraceID, "topic", topic, "error", err)
		return errNotHeard
	}
	return nil
}

// Heard tells of the event that a listener has been called with.
type Heard struct{ Topic, TraceID string }

type heardKey struct{}

// HeardIn returns the zero value for a context that is not a listener's.
func HeardIn(ctx context.Context) Heard {
	heard, _ := ctx.Value(heardKey{}).(Heard)
	return heard
}
