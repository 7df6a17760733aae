package main

import (
	"context"
	"net/http"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/socket"
)

// A user is who a token was given to.
type user struct{ customer string }

// newBridge names all that a browser can reach. Stock and Payment are not among it.
func newBridge(node *mats.Node, auth tokens) (http.Handler, error) {
	bridge, err := socket.New(node, socket.Config[user]{Authenticate: auth.authenticate})
	if err != nil {
		return nil, err
	}
	client := NewShopClient(node)
	socket.Endpoint(bridge, client.Place, func(_ context.Context, u user, p Purchase) (Purchase, error) {
		p.Customer = u.customer
		return p, nil
	})
	socket.Endpoint(bridge, client.Orders, func(_ context.Context, u user, _ OrderQuery) (OrderQuery, error) {
		return OrderQuery{Customer: u.customer}, nil
	})
	socket.Endpoint(bridge, client.Products, func(_ context.Context, _ user, q ProductQuery) (ProductQuery, error) {
		return q, nil
	})
	socket.Topic(bridge, client.Progress, func(u user, o Order) bool { return o.Customer == u.customer })
	return bridge, nil
}
