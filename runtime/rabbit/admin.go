package rabbit

import (
	"context"
	"fmt"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
)

// Admin implements [driver.Administrable]. Only the listing of queues needs the
// management plugin. It is sought on port 15672 of each URL's host, or with TLS on
// 15671 for amqps, and is given the connections' user and secret unless managementURL
// has its own.
func (b *Broker) Admin(client driver.Client, managementURL string) (driver.Admin, error) {
	if err := b.check(client.Prefix); err != nil {
		return nil, fmt.Errorf("rabbitmq: %w", err)
	}
	api, err := newManagement(b, managementURL)
	if err != nil {
		return nil, fmt.Errorf("rabbitmq: %w", err)
	}
	return &admin{broker: b, client: client, api: api}, nil
}

type admin struct {
	broker *Broker
	client driver.Client
	api    *management
}

func (a *admin) Queues(ctx context.Context) ([]driver.QueueStats, error) {
	return a.api.queues(ctx, a.client.Prefix)
}

func (a *admin) Exists(ctx context.Context, queue string) (bool, error) {
	v, err := a.visit(ctx, queue)
	if err != nil {
		return false, err
	}
	defer v.leave(ctx)
	err = v.do(ctx, func() error {
		_, err := v.inspect(v.channel)
		return err
	})
	if missing(err) {
		return false, nil
	}
	return err == nil, err
}

func (a *admin) Delete(ctx context.Context, queue string) (messages int, err error) {
	v, err := a.visit(ctx, queue)
	if err != nil {
		return 0, err
	}
	defer v.leave(ctx)
	err = v.do(ctx, func() (err error) {
		// Quorum queues take neither if-unused nor if-empty.
		messages, err = v.channel.QueueDelete(v.queue, false, false, false)
		return err
	})
	return messages, err
}

// A visit is a connection for one errand at one queue. Cutting it is then a safe
// way to end a call that hangs, and gives back whatever was held.
type visit struct {
	*session
	queue   string
	channel *amqp.Channel
}

func (a *admin) visit(ctx context.Context, queue string) (*visit, error) {
	if err := limits.CheckQueue(a.client.Prefix, driver.Queue{Name: queue}); err != nil {
		return nil, err
	}
	s, err := a.broker.dial(ctx, a.client.Name+" (looking)", func() bool { return false })
	if err != nil {
		return nil, fmt.Errorf("rabbitmq: %w", err)
	}
	v := &visit{session: s, queue: a.client.Prefix + queue}
	if err = v.do(ctx, func() (err error) { v.channel, err = s.channel(); return err }); err != nil {
		v.leave(ctx)
		return nil, err
	}
	return v, nil
}

// do makes the library's calls, which know no context, end with ctx or the timeout.
func (v *visit) do(ctx context.Context, calls func() error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, v.timeout, errNoAnswer)
	defer cancel()
	inTime := context.AfterFunc(ctx, func() { v.socket.cut(context.Cause(ctx)) })
	err := calls()
	if !inTime() {
		err = context.Cause(ctx)
	}
	if err != nil {
		return fmt.Errorf("rabbitmq: %w", err)
	}
	return nil
}

func (v *visit) leave(ctx context.Context) {
	_ = v.do(ctx, func() error { v.close(); return nil })
}

func (v *visit) inspect(channel *amqp.Channel) (amqp.Queue, error) {
	return channel.QueueDeclarePassive(v.queue, false, false, false, false, nil)
}

// missing tells a queue that is not there from one whose node is down, which has
// the same code.
func missing(err error) bool {
	return notFound(err) && strings.Contains(err.Error(), "no queue")
}
