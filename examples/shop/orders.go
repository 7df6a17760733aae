package main

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
)

// A Purchase asks for one of a product.
//
//mats:request Shop.place
type Purchase struct {
	// Customer is set by the server, whatever a browser sends.
	Customer string `json:"customer,omitempty"`
	Product  string `json:"product"`
	// Card stands in for a means of payment. The card "declined" is declined.
	Card string `json:"card"`
}

// A Receipt says that an order has been paid.
//
//mats:reply Shop.place
//mats:reply Payment.charge
type Receipt struct {
	Order string `json:"order"`
	Cents int    `json:"cents"`
}

// An Order is published whole after each of its steps.
//
//mats:topic Shop.progress
type Order struct {
	ID       string    `json:"id"`
	Customer string    `json:"customer"`
	Product  string    `json:"product"`
	Placed   time.Time `json:"placed"`
	// Steps are what has happened so far, oldest first.
	Steps steps `json:"steps"`
}

// steps are stored as words in one column.
type steps []string

func (s *steps) Scan(column any) error {
	var words sql.NullString
	err := words.Scan(column)
	*s = strings.Fields(words.String)
	return err
}

// An OrderQuery asks for a customer's latest orders.
//
//mats:request Shop.orders
type OrderQuery struct {
	// Customer is set by the server, whatever a browser sends.
	Customer string `json:"customer,omitempty"`
}

// An OrderList has the newest order first.
//
//mats:reply Shop.orders
type OrderList struct {
	Orders []Order `json:"orders"`
}

//mats:state Shop.place
//mats:stage Reserve calls Stock.reserve undo=Stock.release catch
//mats:stage Charge  calls Payment.charge catch
type placeState struct{ Order, Card string }

// A shop has the stages of all endpoints. One service hosts them, to keep the example short.
type shop struct {
	progress mats.Topic[Order]
	// delay slows the stock and the payment down, so that a person can follow the steps.
	delay time.Duration
}

func host(node *mats.Node, delay time.Duration) {
	sh := shop{progress: NewShopClient(node).Progress, delay: delay}
	HostPlace(node, sh)
	HostOrders(node, listOrders)
	HostProducts(node, listProducts)
	HostReserve(node, sh.reserve)
	HostRelease(node, sh.release)
	HostCharge(node, sh.charge)
}

func (sh shop) Start(ctx context.Context, f *PlaceFlow, p Purchase) (mats.Outcome, error) {
	f.State.Order, f.State.Card = f.IdempotencyKey(), p.Card
	_, err := f.Tx().ExecContext(ctx, `INSERT INTO orders VALUES ($1, $2, $3, $4, '')`, f.State.Order, p.Customer, p.Product, time.Now().UTC())
	if err != nil {
		return mats.Outcome{}, err
	}
	if err := sh.record(ctx, f.Tx(), f.State.Order, "placed"); err != nil {
		return mats.Outcome{}, err
	}
	return f.Reserve(Item{Order: f.State.Order, Product: p.Product})
}

func (shop) OnReserve(_ context.Context, f *PlaceFlow, r Reservation) (mats.Outcome, error) {
	return f.Charge(Bill{Order: r.Order, Card: f.State.Card, Cents: r.Cents})
}

func (shop) OnCharge(_ context.Context, f *PlaceFlow, r Receipt) (mats.Outcome, error) {
	return f.Reply(r)
}

func (sh shop) OnReserveFailed(ctx context.Context, f *PlaceFlow, failure *mats.Failure) (mats.Outcome, error) {
	return sh.fail(ctx, f, failure)
}

func (sh shop) OnChargeFailed(ctx context.Context, f *PlaceFlow, failure *mats.Failure) (mats.Outcome, error) {
	return sh.fail(ctx, f, failure)
}

// fail makes the failure's code a step, and passes the failure on to the caller.
func (sh shop) fail(ctx context.Context, f *PlaceFlow, failure *mats.Failure) (mats.Outcome, error) {
	if err := sh.record(ctx, f.Tx(), f.State.Order, failure.Code); err != nil {
		return mats.Outcome{}, err
	}
	return f.Fail(failure)
}

// record adds a step to an order. The event goes out only if the transaction commits.
func (sh shop) record(ctx context.Context, tx mats.Tx, id, step string) error {
	var order Order
	err := tx.GetContext(ctx, &order, `UPDATE orders SET steps = steps || ' ' || $1 WHERE id = $2 RETURNING *`, step, id)
	if err != nil {
		return err
	}
	return sh.progress.Publish(ctx, order)
}

func listOrders(ctx context.Context, s *mats.Stage, q OrderQuery) (list OrderList, err error) {
	err = s.Tx().SelectContext(ctx, &list.Orders, `SELECT * FROM orders WHERE customer = $1 ORDER BY placed DESC LIMIT 20`, q.Customer)
	return list, err
}
