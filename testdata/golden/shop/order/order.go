// Package order implements a contract of another package, using its generated code.
package order

import (
	"context"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/testdata/golden/shop/orderapi"
	"github.com/matsgen/matsgen/testdata/golden/shop/paymentapi"
	"github.com/matsgen/matsgen/testdata/golden/shop/stockapi"
)

// placeState is what an order remembers between stages.
//
//mats:state Order.place
//mats:stage Reserve calls Stock.reserve
//mats:stage Charge  calls Payment.charge
//mats:stage Confirm takes confirmation
type placeState struct {
	OrderID int64 `json:"orderId"`
}

// A confirmation is the last word on an order.
type confirmation struct {
	Note string `json:"note"`
}

// Host hosts Order.place.
func Host(node *mats.Node) {
	HostPlace(node, place{})
}

type place struct{}

func (place) Start(ctx context.Context, f *PlaceFlow, o orderapi.Order) (mats.Outcome, error) {
	err := f.Tx().GetContext(ctx, &f.State.OrderID, `INSERT INTO orders (sku) VALUES ($1) RETURNING id`, o.SKU)
	if err != nil {
		return mats.Outcome{}, err
	}
	return f.Reserve(stockapi.ReserveRequest{SKU: o.SKU, Quantity: o.Quantity})
}

func (place) OnReserve(_ context.Context, f *PlaceFlow, _ stockapi.Reservation) (mats.Outcome, error) {
	return f.Charge(paymentapi.ChargeRequest{OrderID: f.State.OrderID})
}

func (place) OnCharge(_ context.Context, f *PlaceFlow, c paymentapi.Charge) (mats.Outcome, error) {
	if !c.Approved {
		return f.Fail(&mats.Failure{Code: "declined", Message: "the card was declined"})
	}
	return f.Confirm(confirmation{Note: "paid"})
}

func (place) OnConfirm(_ context.Context, f *PlaceFlow, _ confirmation) (mats.Outcome, error) {
	return f.Reply(orderapi.Receipt{OrderID: f.State.OrderID})
}
