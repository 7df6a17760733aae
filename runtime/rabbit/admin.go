package rabbit

import (
	"context"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/rabbit/internal/management"
)

// statisticsInterval is how often RabbitMQ collects its figures by default.
const statisticsInterval = 5 * time.Second

// Admin implements [driver.Administrable]. Only the listing of queues needs the
// management plugin. It is sought on port 15672 of each URL's host, or with TLS on
// 15671 for amqps, and is given the connections' user and secret unless managementURL
// has its own.
func (b *Broker) Admin(client driver.Client, managementURL string) (driver.Admin, error) {
	members, err := b.check(client.Prefix)
	if err != nil {
		return nil, fmt.Errorf("rabbitmq: %w", err)
	}
	api, err := management.New(management.Config{
		Members: members, URL: managementURL, TLS: b.tls, Timeout: b.timeout,
		Password: func(ctx context.Context) (string, error) {
			current, err := b.secret(ctx)
			return current.value, err
		},
	})
	if err != nil {
		return nil, fmt.Errorf("rabbitmq: %w", err)
	}
	return &admin{broker: b, client: client, api: api}, nil
}

type admin struct {
	broker *Broker
	client driver.Client
	api    *management.Client
}

func (a *admin) Queues(ctx context.Context) ([]driver.QueueStats, error) {
	stats, err := a.api.Queues(ctx, a.client.Prefix)
	for i := range stats {
		stats[i].Lag = statisticsInterval
	}
	return stats, err
}

func (a *admin) Exists(ctx context.Context, queue string) (bool, error) {
	err := a.call(ctx, queue, func(s *adminSession) error {
		_, err := s.inspect(s.channel)
		return err
	})
	if noSuchQueue(err) {
		return false, nil
	}
	return err == nil, err
}

// Browse takes its turn, since AMQP shows a message only by delivering it.
func (a *admin) Browse(ctx context.Context, queue string) (driver.Reader, error) {
	return a.Open(ctx, queue)
}

func (a *admin) Delete(ctx context.Context, queue string) (messages int, err error) {
	err = a.call(ctx, queue, func(s *adminSession) (err error) {
		// Quorum queues take neither if-unused nor if-empty.
		messages, err = s.channel.QueueDelete(s.queue, false, false, false)
		return err
	})
	return messages, err
}

// call runs use on a connection of its own.
func (a *admin) call(ctx context.Context, queue string, use func(*adminSession) error) error {
	s, err := a.dial(ctx, queue)
	if err != nil {
		return err
	}
	defer s.disconnect(ctx)
	return s.do(ctx, func() error { return use(s) })
}

// An adminSession is a connection for one operation on one queue. Aborting it is then
// a safe way to end a call that hangs, and gives back whatever was held.
type adminSession struct {
	*session
	queue   string
	channel *amqp.Channel
}

func (a *admin) dial(ctx context.Context, queue string) (*adminSession, error) {
	if err := limits.CheckQueue(a.client.Prefix, driver.Queue{Name: queue}); err != nil {
		return nil, err
	}
	connection, err := a.broker.dial(ctx, a.client.Name+" (looking)", func() bool { return false })
	if err != nil {
		return nil, fmt.Errorf("rabbitmq: %w", err)
	}
	s := &adminSession{session: connection, queue: a.client.Prefix + queue}
	if err = s.do(ctx, func() (err error) { s.channel, err = connection.channel(); return err }); err != nil {
		s.disconnect(ctx)
		return nil, err
	}
	return s, nil
}

// do makes the library's calls, which know no context, end with ctx or the timeout.
func (s *adminSession) do(ctx context.Context, calls func() error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeout, errNoAnswer)
	defer cancel()
	inTime := context.AfterFunc(ctx, func() { s.socket.Abort(context.Cause(ctx)) })
	err := calls()
	if !inTime() {
		err = context.Cause(ctx)
	}
	if err != nil {
		return fmt.Errorf("rabbitmq: %w", err)
	}
	return nil
}

func (s *adminSession) disconnect(ctx context.Context) {
	_ = s.do(ctx, func() error { s.close(); return nil })
}

func (s *adminSession) inspect(channel *amqp.Channel) (amqp.Queue, error) {
	return channel.QueueDeclarePassive(s.queue, false, false, false, false, nil)
}
