// Package stockapi is the contract of the stock service.
package stockapi

// ReserveRequest sets goods aside for an order.
//
//mats:request Stock.reserve
type ReserveRequest struct {
	OrderID  string `json:"orderId"`
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
}

// Reservation says whether the goods were set aside, and what they cost.
//
//mats:reply Stock.reserve
type Reservation struct {
	Reserved bool  `json:"reserved"`
	Cents    int64 `json:"cents"`
}
