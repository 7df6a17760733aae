// Package web has a receiver, and a terminator whose contract and state share the package.
package web

import (
	"context"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/testdata/golden/shop/orderapi"
)

//mats:import github.com/matsgen/matsgen/testdata/golden/shop/stockapi

// doneState says whom to tell about an order.
//
//mats:state Web.done receives Order.place
//mats:stage Count calls Stock.level.v2
type doneState struct {
	Session string `json:"session"`
}

//mats:request Web.warm-cache
//mats:state Web.warm-cache
//mats:stage Again takes pages
type pages []string

// Checkout places an order whose receipt goes to Web.done.
func Checkout(ctx context.Context, node *mats.Node, session string, order orderapi.Order) error {
	orders := orderapi.NewOrderClient(node)
	return orders.Place.Request(ctx, order, ReplyToDone(doneState{Session: session}))
}
