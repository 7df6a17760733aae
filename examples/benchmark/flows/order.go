// Package flows holds the flows that the benchmark runs on matsgen.
package flows

import (
	"context"

	"github.com/matsgen/matsgen/runtime/mats"
)

//go:generate go tool matsgen

// Work is what a stage does besides moving its flow on. Steps count from 0.
type Work func(ctx context.Context, s *mats.Stage, step int, o Order) error

// An Order is the body of every message, so that each hop carries the same load.
//
//mats:request Order.place
//mats:reply Order.place
//mats:request Stock.reserve
//mats:reply Stock.reserve
//mats:request Payment.charge
//mats:reply Payment.charge
//mats:request Probe.echo
//mats:reply Probe.echo
//mats:request Probe.note
//mats:topic Probe.noted
//mats:request Probe.turn key=Customer
//mats:request Probe.park key=Customer
type Order struct {
	ID       int64  `json:"id"`
	Customer string `json:"customer"`
	Lines    []Line `json:"lines"`
}

// A Line is one article of an order.
type Line struct {
	SKU      string `json:"sku"`
	Name     string `json:"name"`
	Quantity int    `json:"quantity"`
	Cents    int    `json:"cents"`
}

// HostOrder hosts the order service: steps 0, 2 and 4.
func HostOrder(node *mats.Node, work Work, options ...mats.HostOption) {
	HostPlace(node, place{work}, options...)
}

// HostStock hosts the stock service: step 1.
func HostStock(node *mats.Node, work Work, options ...mats.HostOption) {
	HostReserve(node, work.Replying(1), options...)
}

// HostPayment hosts the payment service: step 3.
func HostPayment(node *mats.Node, work Work, options ...mats.HostOption) {
	HostCharge(node, work.Replying(3), options...)
}

// HostShop hosts the terminator: step 5.
func HostShop(node *mats.Node, work Work, options ...mats.HostOption) {
	HostDone(node, done{work}, options...)
}

// Placer returns a function that starts the order flow from node.
func Placer(node *mats.Node) func(context.Context, Order) error {
	orders := NewOrderClient(node)
	return func(ctx context.Context, o Order) error {
		return orders.Place.Request(ctx, o, ReplyToDone(doneState{OrderID: o.ID}))
	}
}

// Replying returns a stage that does one step and replies with its request.
func (w Work) Replying(step int) func(context.Context, *mats.Stage, Order) (Order, error) {
	return func(ctx context.Context, s *mats.Stage, o Order) (Order, error) {
		return o, w(ctx, s, step, o)
	}
}

//mats:state Order.place
//mats:stage Reserve calls Stock.reserve
//mats:stage Charge  calls Payment.charge
type placeState struct {
	OrderID int64 `json:"orderId"`
}

type place struct{ work Work }

func (p place) Start(ctx context.Context, f *PlaceFlow, o Order) (mats.Outcome, error) {
	f.State.OrderID = o.ID
	if err := p.work(ctx, f.Stage, 0, o); err != nil {
		return mats.Outcome{}, err
	}
	return f.Reserve(o)
}

func (p place) OnReserve(ctx context.Context, f *PlaceFlow, o Order) (mats.Outcome, error) {
	if err := p.work(ctx, f.Stage, 2, o); err != nil {
		return mats.Outcome{}, err
	}
	return f.Charge(o)
}

func (p place) OnCharge(ctx context.Context, f *PlaceFlow, o Order) (mats.Outcome, error) {
	if err := p.work(ctx, f.Stage, 4, o); err != nil {
		return mats.Outcome{}, err
	}
	return f.Reply(o)
}

//mats:state Shop.done receives Order.place
type doneState struct {
	OrderID int64 `json:"orderId"`
}

type done struct{ work Work }

func (d done) OnReply(ctx context.Context, f *DoneFlow, o Order) (mats.Outcome, error) {
	if err := d.work(ctx, f.Stage, 5, o); err != nil {
		return mats.Outcome{}, err
	}
	return f.End()
}

func (done) OnFailed(_ context.Context, f *DoneFlow, failure *mats.Failure) (mats.Outcome, error) {
	return f.Fail(failure)
}
