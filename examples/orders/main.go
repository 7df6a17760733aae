// Orders is a shop of three services: order, stock and payment, each with a
// database of its own. It places some orders, and shows the path of each flow
// and the rows that it wrote.
//
// With no flags it needs no server. With -amqp and -db it uses RabbitMQ and
// PostgreSQL, or NATS with -nats in place of -amqp. Each service can then be a
// process of its own:
//
//	orders -amqp URL -db URL -serve stock    (likewise order and payment)
//	orders -amqp URL -db URL -client
//
// With -monitor it keeps placing orders, of which a few go wrong, and serves the
// monitor to watch and mend them in.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/nats"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

//go:generate go tool matsgen ./...

type options struct {
	amqpURL, natsURL string
	dbURL            string
	serve            string
	clientOnly       bool
	orders           int
	monitor          bool
	port             int
}

func main() {
	var o options
	flag.StringVar(&o.amqpURL, "amqp", "", "RabbitMQ `URL` (default: a broker in memory)")
	flag.StringVar(&o.natsURL, "nats", "", "`URL` of a NATS server with JetStream, in place of -amqp")
	flag.StringVar(&o.dbURL, "db", "", "PostgreSQL `URL`; a database per service is created beside the one named (default: temporary SQLite files)")
	flag.StringVar(&o.serve, "serve", "", "run only the service with this `name` (order, stock or payment), until interrupted")
	flag.BoolVar(&o.clientOnly, "client", false, "run no service, and only place orders")
	flag.IntVar(&o.orders, "orders", 4, "how many orders to place")
	flag.BoolVar(&o.monitor, "monitor", false, "keep placing orders, with some mishaps, and serve the monitor until interrupted")
	flag.IntVar(&o.port, "port", 8080, "the monitor's `port` on 127.0.0.1")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "orders:", err)
		os.Exit(1)
	}
}

func (o options) broker() (driver.Broker, error) {
	switch {
	case o.amqpURL != "" && o.natsURL != "":
		return nil, errors.New("-amqp and -nats name two brokers; give one")
	case o.amqpURL != "":
		return rabbit.New(o.amqpURL), nil
	case o.natsURL != "":
		return nats.New(o.natsURL), nil
	}
	return memory.New(), nil
}

func run(ctx context.Context, o options, out io.Writer) error {
	if (o.serve != "" || o.clientOnly) && (o.amqpURL+o.natsURL == "" || o.dbURL == "") {
		return errors.New("separate processes need servers to share: give -amqp and -db, or -nats and -db")
	}
	if o.monitor && (o.serve != "" || o.clientOnly) {
		return errors.New("-monitor runs the whole shop; to watch separate processes, use matsctl monitor")
	}
	broker, err := o.broker()
	if err != nil {
		return err
	}
	services, err := chooseServices(o.serve)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "orders")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	var nodes []*mats.Node
	for _, s := range services {
		if err := s.open(ctx, o.dbURL, dir); err != nil {
			return fmt.Errorf("open the database of %s: %w", s.name, err)
		}
		defer s.store.Close()
		if o.clientOnly {
			continue
		}
		node, err := mats.New(mats.Config{App: s.name, Broker: broker, Store: s.store})
		if err != nil {
			return err
		}
		s.host(node)
		nodes = append(nodes, node)
	}

	if o.monitor {
		return runMonitored(ctx, broker, nodes, o.port, out)
	}

	ctx, finish := context.WithCancel(ctx)
	defer finish()
	group, ctx := errgroup.WithContext(ctx)
	for _, node := range nodes {
		group.Go(func() error { return node.Run(ctx) })
	}
	if o.serve == "" {
		group.Go(func() error {
			if err := goShopping(ctx, broker, services, o.orders, out); err != nil {
				return err
			}
			finish()
			return nil
		})
	}
	return group.Wait()
}
