// Package admin is the operator's view of a running system: its queues, dead
// letters, replicas and traffic. matsctl and package monitor are built on it.
//
// Every string that it returns may come from a message, and so may hold markup,
// control characters or invalid UTF-8. Escape it for wherever it is shown.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/mailbox"
)

var (
	// ErrNoListing is wrapped by an error of [Client.Queues] that an operator has to
	// mend. Its text, which is the driver's, says how. All
	// else but retiring works without. An outage of the broker gives another error.
	ErrNoListing = driver.ErrNoListing
	// ErrBusy is wrapped by the error for dead letters that someone else held for
	// too long. Nothing was done.
	ErrBusy = driver.ErrBusy
	// ErrNotFound is wrapped by the error for a dead letter or an endpoint that is
	// not there.
	ErrNotFound = errors.New("not found")
	// ErrNoReply is wrapped by the error of a [Client.Call] that started its flow, and
	// gave up waiting.
	ErrNoReply = errors.New("no reply")
	// ErrInvalid is wrapped by the error for an argument that can never be right.
	ErrInvalid = errors.New("invalid argument")

	errClosed = errors.New("the admin client is closed")
)

// Config describes a client.
type Config struct {
	// Broker is rabbit.New(url), nats.New(url), or the nodes' memory.New(). Required.
	Broker driver.Broker
	// Prefix is that of the nodes. The default is "mats.".
	Prefix string
	// App names the tool on the broker and in the flows that it starts. The default
	// is "matsctl".
	App string
	// ManagementURL is where RabbitMQ's management API is, such as
	// https://host:15671. The default is port 15672 of the AMQP URL's host, or
	// 15671 with amqps. The AMQP credentials are used unless it has its own. Other
	// brokers need none.
	ManagementURL string
	// Patience is how long Browse waits if it must take turns, and nodes have to answer
	// before a call returns what it has. The default, 500 ms, suits a web page.
	Patience time.Duration
	// Logger gets a line as each action begins, and one as it ends. It defaults
	// to [slog.Default].
	Logger *slog.Logger
}

// A Client looks at and acts on the system under one prefix. It is safe for
// concurrent use, and outlasts the broker's outages.
type Client struct {
	app, prefix string
	patience    time.Duration
	grace       time.Duration
	logger      *slog.Logger
	conn        driver.Conn
	admin       driver.Admin

	replies *mailbox.Replies[replyKey, reply]

	// life ends with Close, and all the client's work with it.
	life      context.Context
	end       context.CancelCauseFunc
	receiving sync.WaitGroup
}

// Connect waits until the broker answers or ctx ends.
func Connect(ctx context.Context, config Config) (*Client, error) {
	c := &Client{
		app:      cmp.Or(config.App, "matsctl"),
		prefix:   cmp.Or(config.Prefix, "mats."),
		patience: cmp.Or(config.Patience, 500*time.Millisecond),
		grace:    defaultGrace,
		logger:   cmp.Or(config.Logger, slog.Default()),
	}
	if err := errors.Join(flow.CheckName("the app", c.app), flow.CheckName("the prefix", c.prefix)); err != nil {
		return nil, invalid("%w", err)
	}
	broker, ok := config.Broker.(driver.Administrable)
	if !ok {
		return nil, invalid("Config.Broker is %T, which cannot be looked into; use package rabbit, nats or memory", config.Broker)
	}
	client := driver.Client{Name: c.app, Prefix: c.prefix, Logger: c.logger}
	var err error
	if c.admin, err = broker.Admin(client, config.ManagementURL); err != nil {
		return nil, err
	}
	if c.conn, err = broker.Connect(ctx, client); err != nil {
		return nil, err
	}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.replies = mailbox.NewReplies[replyKey, reply](mailbox.New(c.conn, flow.ReplyQueueStem(c.app), ""))
	c.receiving.Go(func() { c.replies.Run(c.life, c.receive) })
	return c, nil
}

// Prefix returns what goes before the name of every queue.
func (c *Client) Prefix() string { return c.prefix }

// Health returns nil if the broker is connected, and otherwise why not. It does no I/O.
func (c *Client) Health() error { return c.conn.Health() }

// Close ends the calls in progress and all watchers, and disconnects.
func (c *Client) Close(ctx context.Context) error {
	c.end(errClosed)
	c.receiving.Wait()
	return c.conn.Close(ctx)
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrInvalid, fmt.Errorf(format, args...))
}
