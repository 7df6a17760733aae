package rabbit

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
)

// Clients in other languages go by these names.
const (
	jsonName     = "~json"
	eventsName   = "~events"
	unroutedName = "~unrouted"
	failureType  = "mats.failure"
	// plainMark is the app id of plain replies and events. One that a client has aimed at a
	// queue of some other prefix is then not taken for an envelope there.
	plainMark = "matsgen-plain"
)

// jsonLayout stands for the exchange that clients publish to, and all that it leads to.
func jsonLayout(prefix string) layout {
	args := amqp.Table{"alternate-exchange": prefix + unroutedName}
	return layout{kind: driver.PlainInput, exchange: prefix + jsonName, exchangeKind: amqp.ExchangeDirect, exchangeArgs: args}
}

// eventsLayout has no arguments, so that a subscriber may well declare it too.
func eventsLayout(prefix string) layout {
	return layout{kind: driver.PlainEvent, exchange: prefix + eventsName, exchangeKind: amqp.ExchangeDirect}
}

// declareJSON declares the exchange for clients last, so that nothing they publish is dropped.
// What no node has asked for also goes to ~events, since it may be an event for clients alone.
func (t *topology) declareJSON(ctx context.Context, s *session) error {
	prefix := t.conn.prefix
	box := queueLayout(prefix, driver.Unrouted)
	unrouted := layout{exchange: prefix + unroutedName, exchangeKind: amqp.ExchangeFanout, internal: true}
	declare := func(channel *amqp.Channel) error {
		for _, step := range []func(*amqp.Channel) error{
			unrouted.declareExchange,
			eventsLayout(prefix).declareExchange,
			func(c *amqp.Channel) error {
				return withSpare(func(args amqp.Table) error {
					if err := c.ExchangeBind(prefix+eventsName, "", unrouted.exchange, false, args); err != nil {
						return err
					}
					return c.QueueBind(box.queue, "", unrouted.exchange, false, args)
				})
			},
			jsonLayout(prefix).declareExchange,
		} {
			if err := step(channel); err != nil {
				return err
			}
		}
		return nil
	}
	if err := s.withChannel(ctx, declare); !notFound(err) {
		return err
	}
	if err := t.ensure(ctx, time.Now(), box); err != nil {
		return err
	}
	return s.withChannel(ctx, declare)
}

// entrances keeps the ways from ~json to a conn's sources, until Close. While one is missing, its
// messages go to [driver.Unrouted], so these are renewed at leisure.
type entrances struct {
	conn    *conn
	started sync.Once

	mu sync.Mutex
	// due are in the order of their next renewal.
	due []binding
}

// entrancesPerPass bounds the renewals in each bindingAge.
const entrancesPerPass = 16

// open returns once plain messages reach the source.
func (e *entrances) open(ctx context.Context, b binding) error {
	c := e.conn
	layouts := []layout{jsonLayout(c.prefix)}
	if b.topic != "" {
		layouts = append(layouts, publishLayout(c.prefix))
		b = binding{topic: b.topic} // All the queues of a topic share one way.
	}
	since := time.Now().Add(-freshFor)
	err := c.withSession(ctx, func(ctx context.Context, s *session) error {
		err := c.topology.ensure(ctx, since, layouts...)
		if err == nil {
			err = e.bind(ctx, s, b)
		}
		since = time.Now()
		return err
	})
	if err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if !slices.Contains(e.due, b) {
		e.due = append(e.due, b)
	}
	e.started.Do(func() { c.spawn(e.run) })
	return nil
}

// bind leads plain events through ~publish, as all others. So while events are held back for
// subscribers to bind their queues, plain ones are kept as unrouted, and reach all or none.
func (e *entrances) bind(ctx context.Context, s *session, b binding) error {
	prefix := e.conn.prefix
	return s.withChannel(ctx, func(channel *amqp.Channel) error {
		return withSpare(func(args amqp.Table) error {
			if b.topic == "" {
				return channel.QueueBind(prefix+b.queue.Name, b.queue.Name, prefix+jsonName, false, args)
			}
			if err := channel.ExchangeBind(prefix+eventsName, b.topic, prefix+topicName, false, args); err != nil {
				return err
			}
			return channel.ExchangeBind(prefix+publishName, b.topic, prefix+jsonName, false, args)
		})
	})
}

func (e *entrances) run(ctx context.Context) {
	for sleep(ctx, bindingAge) == nil {
		e.conn.consuming.ifUp(func(s *session) { e.renew(ctx, s) })
	}
}

// renew makes the next few bindings again, or all if the exchange was missing.
func (e *entrances) renew(ctx context.Context, s *session) {
	exchange, limit := jsonLayout(e.conn.prefix), entrancesPerPass
	if notFound(s.withChannel(ctx, exchange.findExchange)) {
		limit = math.MaxInt
	}
	var failure error
	check := func(err error) {
		if refused(err) { // Others pass with the outage, or when the consumer has declared its queue.
			failure = fmt.Errorf("route plain messages: %w", err)
		}
	}
	check(e.conn.topology.ensure(ctx, time.Now(), exchange))
	for _, b := range e.next(limit) {
		check(e.bind(ctx, s, b))
	}
	e.conn.failures.set(e, failure)
}

func (e *entrances) next(limit int) []binding {
	e.mu.Lock()
	defer e.mu.Unlock()
	n := min(limit, len(e.due))
	next := e.due[:n]
	e.due = slices.Concat(e.due[n:], next)
	return next
}

// encodePlain returns a message as clients in other languages read and write it.
func encodePlain(m *driver.Message) amqp.Publishing {
	p := m.Plain()
	out := amqp.Publishing{
		MessageId: m.ID, Body: m.Body, ContentType: "application/json", DeliveryMode: amqp.Persistent,
		CorrelationId: p.CorrelationID, Headers: amqp.Table{},
	}
	if m.To.Kind == driver.PlainInput {
		out.ReplyTo = p.ReplyTo
	} else {
		out.AppId = plainMark
	}
	if p.Failure {
		out.Type = failureType
	}
	for name, value := range map[string]string{"traceparent": p.TraceParent, "tracestate": p.TraceState} {
		if value != "" {
			out.Headers[name] = value
		}
	}
	return out
}

// plainHeaders returns nil unless the delivery is plain. The broker names the exchange that a
// message was published to, so a client that may write only there cannot pass for a node.
func plainHeaders(prefix string, d *amqp.Delivery) map[string]string {
	fromClient := d.Exchange == prefix+jsonName
	if !fromClient && d.AppId != plainMark {
		return nil
	}
	p := driver.Plain{CorrelationID: d.CorrelationId, TraceParent: headerText(d.Headers["traceparent"]), TraceState: headerText(d.Headers["tracestate"])}
	if fromClient {
		p.To, p.ReplyTo = d.RoutingKey, d.ReplyTo
	} else {
		p.Failure = d.Type == failureType
	}
	return p.Headers()
}

// publishReply drops a reply that its client's queue is too full or too hung to take. That
// queue is not the runtime's, and nobody would mend it.
func (c *conn) publishReply(ctx context.Context, m driver.Message, done func(error)) {
	if !canReplyTo(m.Plain()) {
		done(nil)
		return
	}
	c.publisher.publish(&outgoing{ctx: ctx, message: m, done: func(err error) {
		if errors.Is(err, driver.ErrStuck) {
			err = nil
		}
		done(err)
	}})
}

const directReplyStem = "amq.rabbitmq.reply-to."

// directReplyNode matches what the broker puts in place of its node's name in such an address.
var directReplyNode = regexp.MustCompile(`^reply@[0-9]+$`)

// canReplyTo reports whether a reply can be published without harm. AMQP cannot carry a long name
// or id, and RabbitMQ 3 closes the connection over a made-up address for a direct reply.
func canReplyTo(p driver.Plain) bool {
	if p.ReplyTo == "" || max(len(p.ReplyTo), len(p.CorrelationID)) > limits.NameSize {
		return false
	}
	address, direct := strings.CutPrefix(p.ReplyTo, directReplyStem)
	if !direct {
		return true
	}
	encoded, _, _ := strings.Cut(address, ".")
	pid, err := base64.StdEncoding.DecodeString(encoded)
	return err == nil && isPid(pid)
}

// isPid reports whether term is a process id in Erlang's external format: a version, the tag of
// a pid, the name of a node as an atom, and three numbers of four bytes.
func isPid(term []byte) bool {
	const numbers = 12
	for _, atom := range []string{"d\x00", "v\x00", "s", "w"} {
		if rest, ok := bytes.CutPrefix(term, []byte("\x83X"+atom)); ok && len(rest) > numbers {
			name := rest[1 : len(rest)-numbers]
			return int(rest[0]) == len(name) && directReplyNode.Match(name)
		}
	}
	return false
}
