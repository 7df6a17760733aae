package rabbit

import (
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
)

// The broker refuses to declare a queue again with other arguments, so changing
// any in this file means changing the queue's name.
const (
	routeName   = "~route"
	orphanName  = "~orphan"
	topicName   = "~topic"
	publishName = "~publish"
	markerName  = "~marker."
	// delayedHeader marks the messages that the orphan queue takes.
	delayedHeader = "x-matsgen-delayed"
	// deliveryLimit stands for none. RabbitMQ 4 drops a message on its 21st
	// return by default, and 3.10 drops it on the first if given -1.
	deliveryLimit int64 = 1_000_000_000
	privateExpiry       = 5 * time.Minute
)

// A layout is a queue on the broker, and the exchange that leads to it. A private queue has no
// exchange, and those of the topics have no queue.
type layout struct {
	kind  driver.QueueKind
	queue string
	args  amqp.Table

	exchange     string
	exchangeKind string
	exchangeArgs amqp.Table
	autoDelete   bool
	internal     bool
	bindingArgs  amqp.Table
}

func (l layout) String() string {
	if l.queue == "" {
		return "exchange " + l.exchange
	}
	return "queue " + l.queue
}

func (l layout) declareExchange(channel *amqp.Channel) error {
	return channel.ExchangeDeclare(l.exchange, l.exchangeKind, true, l.autoDelete, l.internal, false, l.exchangeArgs)
}

// findExchange fails with a notFound error if the exchange is missing.
func (l layout) findExchange(channel *amqp.Channel) error {
	return channel.ExchangeDeclarePassive(l.exchange, l.exchangeKind, true, false, false, false, nil)
}

// withSpare calls bind twice, with arguments that make two bindings which route alike.
//
// On RabbitMQ 4.2, a bind that meets the deletion of its exchange leaves a binding that is listed
// but routes nothing, however often it is made again. Unbinding would cure that, but lose
// messages if the binding was sound. Of two that are made in turn, a deletion spoils only one.
func withSpare(bind func(args amqp.Table) error) error {
	if err := bind(nil); err != nil {
		return err
	}
	return bind(amqp.Table{"matsgen-spare": true})
}

func quorumArgs() amqp.Table {
	return amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": deliveryLimit}
}

// queueLayout makes even classic queues durable, because RabbitMQ 4.3 refuses
// transient ones and an exclusive one would not outlast a reconnect.
func queueLayout(prefix string, q driver.Queue) layout {
	l := layout{kind: q.Kind, queue: prefix + q.Name, args: amqp.Table{"x-queue-type": "classic"}}
	switch q.Kind {
	case driver.Private:
		l.args["x-expires"] = privateExpiry.Milliseconds()
		return l
	case driver.Durable:
		l.args = quorumArgs()
	}
	l.exchange, l.exchangeKind = prefix+routeName, amqp.ExchangeDirect
	l.exchangeArgs = amqp.Table{"alternate-exchange": prefix + orphanName}
	return l
}

func topicLayout(prefix string) layout {
	return layout{kind: driver.Topic, exchange: prefix + topicName, exchangeKind: amqp.ExchangeDirect}
}

// publishLayout is an exchange that is deleted with its one binding, to the topics'
// exchange. Naming that as the alternate covers the moment before it is bound.
func publishLayout(prefix string) layout {
	args := amqp.Table{"alternate-exchange": prefix + topicName}
	return layout{kind: publishExchange, exchange: prefix + publishName, exchangeKind: amqp.ExchangeFanout, exchangeArgs: args, autoDelete: true}
}

// markerLayout is an exchange that nothing is bound to, since policies can expire queues.
func markerLayout(prefix, name string) layout {
	return layout{exchange: prefix + markerName + name, exchangeKind: amqp.ExchangeDirect, internal: true}
}

// lockArgs make a lock's queue discard the probes that it gets.
func lockArgs() amqp.Table {
	return amqp.Table{"x-queue-type": "classic", "x-max-length": int64(0)}
}

// roundUp returns a positive duration in whole milliseconds.
func roundUp(d time.Duration) int64 { return (d - 1).Milliseconds() + 1 }

// delayLayouts returns what a delay needs, ending with the queue that holds the
// messages. They expire only at its head, hence one queue per delay.
func delayLayouts(prefix string, delay time.Duration) []layout {
	if delay <= 0 {
		return nil
	}
	millis := roundUp(delay)
	name := fmt.Sprintf("%s~delay.%dms", prefix, millis)
	args := quorumArgs()
	args["x-message-ttl"] = millis
	args["x-dead-letter-exchange"] = prefix + routeName
	args["x-dead-letter-strategy"] = "at-least-once"
	args["x-overflow"] = "reject-publish" // without it, the strategy is ignored
	// A few due messages with nowhere to go would stall the whole delay queue.
	// Others with nowhere to go match nothing here, and return to their sender.
	orphans := layout{
		queue:        prefix + orphanName,
		args:         quorumArgs(),
		exchange:     prefix + orphanName,
		exchangeKind: amqp.ExchangeHeaders,
		bindingArgs:  amqp.Table{"x-match": "all-with-x", delayedHeader: true},
	}
	return []layout{orphans, {queue: name, args: args, exchange: name, exchangeKind: amqp.ExchangeFanout}}
}

const (
	// lockQueue is the kind of the queue that stands for a lock.
	lockQueue driver.QueueKind = 255
	// publishExchange is the kind of the exchange to which events are published.
	publishExchange driver.QueueKind = 254
)

// A route picks a message's sender.
type route struct {
	to    driver.Queue
	delay time.Duration
	// confirmed says that a publish waits for the broker's answer.
	confirmed bool
}

func routeOf(m *driver.Message) route {
	if m.To.Kind == driver.Private {
		return route{to: m.To, confirmed: m.TimeToLive <= 0}
	}
	// A delayed message is in no hurry.
	return route{to: m.To, delay: max(m.Delay, 0), confirmed: m.Delay > 0 || m.To.Kind != driver.Transient}
}

func routingKey(prefix string, m *driver.Message) string {
	switch m.To.Kind {
	case driver.PlainReply:
		return m.Plain().ReplyTo
	case driver.PlainInput, driver.PlainEvent:
		return m.To.Name
	}
	return prefix + m.To.Name
}

// mandatory reports whether the sender must hear of a missing queue.
func (r route) mandatory() bool {
	return r.to.Kind != driver.Private && r.to.Kind != driver.Topic && !r.to.Kind.IsPlain()
}

// target returns what must be ready before publishing, and the exchange to use.
func (r route) target(prefix string) (layouts []layout, exchange string) {
	switch r.to.Kind {
	case driver.Private, driver.PlainReply, lockQueue:
		return nil, ""
	case driver.PlainInput:
		layouts = []layout{jsonLayout(prefix)}
	case driver.PlainEvent:
		layouts = []layout{eventsLayout(prefix)}
	case driver.Topic:
		layouts = []layout{publishLayout(prefix)}
	default:
		layouts = append([]layout{queueLayout(prefix, r.to)}, delayLayouts(prefix, r.delay)...)
	}
	if !r.confirmed {
		return layouts, "" // the default exchange is the quickest
	}
	return layouts, layouts[len(layouts)-1].exchange
}
