package rabbit

import (
	"context"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
)

// markerName starts the name of a marker. It is an exchange that nothing is bound
// to, since policies can expire queues.
const markerName = "~marker."

func (c *conn) Mark(ctx context.Context, name string) error {
	return c.persist(ctx, func(ctx context.Context) error {
		return c.declareMarker(ctx, name, (*amqp.Channel).ExchangeDeclare)
	})
}

func (c *conn) Marked(ctx context.Context, name string) (marked bool, err error) {
	err = c.persist(ctx, func(ctx context.Context) error {
		err := c.declareMarker(ctx, name, (*amqp.Channel).ExchangeDeclarePassive)
		if marked = err == nil; notFound(err) {
			return nil
		}
		return err
	})
	return marked, err
}

type declareExchange func(channel *amqp.Channel, name, kind string, durable, autoDelete, internal, noWait bool, args amqp.Table) error

func (c *conn) declareMarker(ctx context.Context, name string, declare declareExchange) error {
	s, err := c.consuming.await(ctx)
	if err != nil {
		return err
	}
	return s.borrow(ctx, func(channel *amqp.Channel) error {
		return declare(channel, c.prefix+markerName+name, amqp.ExchangeDirect, true, false, true, false, nil)
	})
}

func (c *conn) Namespace() string { return fmt.Sprintf("RabbitMQ virtual host %q", c.vhost) }
