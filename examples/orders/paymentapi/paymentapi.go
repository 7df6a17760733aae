// Package paymentapi is the contract of the payment service.
package paymentapi

// ChargeRequest takes payment for an order.
//
//mats:request Payment.charge
type ChargeRequest struct {
	OrderID string `json:"orderId"`
	Account string `json:"account"`
	Cents   int64  `json:"cents"`
}

// Charge is a payment that was taken.
//
//mats:reply Payment.charge
type Charge struct {
	Cents int64 `json:"cents"`
}
