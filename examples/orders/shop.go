package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/matsgen/matsgen/examples/orders/orderapi"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
)

// doneState comes back with the answer to an order.
//
//mats:state Shop.done receives Order.place
type doneState struct {
	OrderID string `json:"orderId"`
}

type answer struct{ orderID, text string }

// done passes on each answer, with the path that its flow took.
type done chan answer

func (d done) OnReply(ctx context.Context, f *DoneFlow, r orderapi.Receipt) (mats.Outcome, error) {
	return d.report(ctx, f, fmt.Sprintf("paid %d.%02d", r.Cents/100, r.Cents%100))
}

func (d done) OnFailed(ctx context.Context, f *DoneFlow, failure *mats.Failure) (mats.Outcome, error) {
	return d.report(ctx, f, "failed, "+failure.Error())
}

func (d done) report(ctx context.Context, f *DoneFlow, result string) (mats.Outcome, error) {
	info := f.Info()
	select {
	case d <- answer{f.State.OrderID, result + "\n    " + strings.Join(append(info.Path, info.Stage), " > ")}:
		return f.End()
	case <-ctx.Done():
		return mats.Outcome{}, ctx.Err()
	}
}

// A shop places orders, and hears their answers.
type shop struct {
	node    *mats.Node
	answers done
	// visit sets these orders apart from those of earlier runs.
	visit string
}

func openShop(ctx context.Context, broker driver.Broker) (*shop, error) {
	node, err := mats.New(mats.Config{App: "shop", Broker: broker})
	if err != nil {
		return nil, err
	}
	s := &shop{node: node, answers: make(done, 1024), visit: rand.Text()[:5]}
	HostDone(node, s.answers, mats.AtLeastOnce()) // the shop has no database
	return s, node.Start(ctx)
}

func (s *shop) place(ctx context.Context, i int) error {
	order := orderapi.Order{
		ID:       fmt.Sprintf("%s-%04d", s.visit, i),
		Account:  fmt.Sprintf("account-%d", i%7),
		SKU:      []string{"kettle", "mug", "teapot"}[i%3],
		Quantity: 1 + i%5,
	}
	orders := orderapi.NewOrderClient(s.node)
	return orders.Place.Request(ctx, order, ReplyToDone(doneState{OrderID: order.ID}), mats.TraceID("shop.order["+order.ID+"]"))
}

// goShopping places orders, and prints what became of them.
func goShopping(ctx context.Context, broker driver.Broker, services []*service, count int, out io.Writer) (err error) {
	shop, err := openShop(ctx, broker)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, shop.node.Stop(ctx)) }()
	for i := range count {
		if err := shop.place(ctx, i); err != nil {
			return err
		}
	}

	results := map[string]string{}
	for len(results) < count {
		select {
		case a := <-shop.answers:
			if strings.HasPrefix(a.orderID, shop.visit) {
				results[a.orderID] = a.text
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	for _, id := range slices.Sorted(maps.Keys(results)) {
		fmt.Fprintf(out, "%s: %s\n", id, results[id])
	}
	for _, s := range services {
		if err := printRows(ctx, s, shop.visit, out); err != nil {
			return err
		}
	}
	return nil
}

func printRows(ctx context.Context, s *service, visit string, out io.Writer) error {
	rows, err := s.store.DB().QueryxContext(ctx, s.rows, visit+"%")
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\nIn the %s database:\n\t%s\n", s.name, strings.Join(columns, "\t"))
	for rows.Next() {
		values, err := rows.SliceScan()
		if err != nil {
			return err
		}
		for _, value := range values {
			fmt.Fprintf(table, "\t%v", value)
		}
		fmt.Fprintln(table)
	}
	return errors.Join(rows.Err(), table.Flush())
}
