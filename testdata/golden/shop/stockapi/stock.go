// Package stockapi is a contract with an endpoint, a terminator and a renamed endpoint.
package stockapi

//go:generate go tool matsgen

// ReserveRequest asks to set stock aside.
//
//mats:request Stock.reserve
type ReserveRequest struct {
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
}

// A Reservation holds stock until it is released.
//
//mats:reply Stock.reserve
//mats:request Stock.release
type Reservation struct {
	ID int64 `json:"id"`
}

//mats:request Stock.level.v2 as=Count
type SKU = string

//mats:reply Stock.level.v2
type Level int
