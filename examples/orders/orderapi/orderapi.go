// Package orderapi is the contract of the order service.
package orderapi

// CodeOutOfStock is the failure of an order that the stock cannot fill.
const CodeOutOfStock = "out-of-stock"

// Order asks for goods to be reserved and paid for.
//
//mats:request Order.place
type Order struct {
	ID       string `json:"id"`
	Account  string `json:"account"`
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
}

// Receipt confirms a paid order.
//
//mats:reply Order.place
type Receipt struct {
	OrderID string `json:"orderId"`
	Cents   int64  `json:"cents"`
}
