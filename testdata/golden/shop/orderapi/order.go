// Package orderapi is a contract whose state is in another package.
package orderapi

// An Order is for some quantity of one article.
//
//mats:request Order.place
type Order struct {
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
}

// A Receipt confirms an order.
//
//mats:reply Order.place
type Receipt struct {
	OrderID int64 `json:"orderId"`
}
