// Package order is the service that sees an order through.
package order

import (
	"context"

	"github.com/matsgen/matsgen/examples/orders/orderapi"
	"github.com/matsgen/matsgen/examples/orders/paymentapi"
	"github.com/matsgen/matsgen/examples/orders/stockapi"
	"github.com/matsgen/matsgen/runtime/mats"
)

// Schema creates the service's table.
const Schema = `CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, sku TEXT NOT NULL, quantity INTEGER NOT NULL, status TEXT NOT NULL);`

// Host puts the service's endpoints on a node.
func Host(node *mats.Node) {
	HostPlace(node, place{})
}

//mats:state Order.place
//mats:stage Reserve calls Stock.reserve
//mats:stage Charge  calls Payment.charge
type placeState struct {
	OrderID string `json:"orderId"`
	Account string `json:"account"`
}

type place struct{}

func (place) Start(ctx context.Context, f *PlaceFlow, o orderapi.Order) (mats.Outcome, error) {
	if o.Quantity < 1 {
		return f.Fail(&mats.Failure{Code: "invalid", Message: "the quantity must be positive"})
	}
	f.State = placeState{OrderID: o.ID, Account: o.Account}
	if _, err := f.Tx().ExecContext(ctx, `INSERT INTO orders VALUES ($1, $2, $3, 'new')`, o.ID, o.SKU, o.Quantity); err != nil {
		return mats.Outcome{}, err
	}
	return f.Reserve(stockapi.ReserveRequest{OrderID: o.ID, SKU: o.SKU, Quantity: o.Quantity})
}

func (place) OnReserve(ctx context.Context, f *PlaceFlow, r stockapi.Reservation) (mats.Outcome, error) {
	if r.Reserved {
		return f.Charge(paymentapi.ChargeRequest{OrderID: f.State.OrderID, Account: f.State.Account, Cents: r.Cents})
	}
	if err := setStatus(ctx, f, "rejected"); err != nil {
		return mats.Outcome{}, err
	}
	return f.Fail(&mats.Failure{Code: orderapi.CodeOutOfStock, Message: "not enough left"})
}

func (place) OnCharge(ctx context.Context, f *PlaceFlow, c paymentapi.Charge) (mats.Outcome, error) {
	if err := setStatus(ctx, f, "paid"); err != nil {
		return mats.Outcome{}, err
	}
	return f.Reply(orderapi.Receipt{OrderID: f.State.OrderID, Cents: c.Cents})
}

func setStatus(ctx context.Context, f *PlaceFlow, status string) error {
	_, err := f.Tx().ExecContext(ctx, `UPDATE orders SET status = $1 WHERE id = $2`, status, f.State.OrderID)
	return err
}
