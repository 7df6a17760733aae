// Languages is a service for the clients in JavaScript beside it. It needs RabbitMQ, and
// runs until it is interrupted.
//
//	go run ./examples/languages -amqp amqp://localhost
//	cd examples/languages/clients && npm install --no-save amqplib @stomp/stompjs @stomp/tcp-wrapper
//	node call.js
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/rabbit"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

//go:generate go tool matsgen

//mats:request Stock.reserve
type Reservation struct {
	SKU   string `json:"sku"`
	Count uint16 `json:"count"`
}

//mats:reply Stock.reserve
//mats:topic Stock.changed
type Level struct {
	SKU  string `json:"sku"`
	Left int    `json:"left"`
}

//mats:topic Warehouse.delivered
type Delivery struct {
	SKU   string `json:"sku"`
	Count uint16 `json:"count"`
}

type stock struct{ *StockClient }

func (st stock) reserve(ctx context.Context, s *mats.Stage, r Reservation) (Level, error) {
	level, err := st.add(ctx, s, r.SKU, -int(r.Count))
	if err == nil && level.Left < 0 {
		err = &mats.Failure{Code: "sold-out", Message: "we have too few of " + r.SKU}
	}
	return level, err
}

func (st stock) restock(ctx context.Context, s *mats.Stage, d Delivery) error {
	_, err := st.add(ctx, s, d.SKU, int(d.Count))
	return err
}

func (st stock) add(ctx context.Context, s *mats.Stage, sku string, count int) (Level, error) {
	const add = `INSERT INTO stock VALUES ($1, $2) ON CONFLICT DO UPDATE SET quantity = quantity + $2 RETURNING quantity`
	level := Level{SKU: sku}
	if err := s.Tx().GetContext(ctx, &level.Left, add, sku, count); err != nil {
		return level, err
	}
	return level, st.Changed.Publish(ctx, level)
}

// newService returns a node whose new database, in dir, has ten of tea.
func newService(url, dir string) (*mats.Node, *sqlite.Store, error) {
	store, err := sqlite.Open(filepath.Join(dir, "stock.db"))
	if err != nil {
		return nil, nil, err
	}
	store.DB().MustExec(`CREATE TABLE stock (sku TEXT PRIMARY KEY, quantity INTEGER); INSERT INTO stock VALUES ('tea', 10)`)
	node, err := mats.New(mats.Config{App: "stock", Broker: rabbit.New(url), Store: store})
	if err != nil {
		return nil, nil, err
	}
	st := stock{NewStockClient(node)}
	HostReserve(node, st.reserve)
	SubscribeDelivered(node, "Stock.restock", st.restock)
	return node, store, nil
}

func run(url string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := os.MkdirTemp("", "matsgen-example")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	node, store, err := newService(url, dir)
	if err != nil {
		return err
	}
	defer store.Close()
	return node.Run(ctx)
}

func main() {
	url := flag.String("amqp", "amqp://localhost", "the `URL` of RabbitMQ")
	flag.Parse()
	if err := run(*url); err != nil {
		log.Fatal(err)
	}
}
