// Package paymentapi has a grouped declaration and a doc comment with structure.
package paymentapi

type (
	// ChargeRequest takes payment for an order. It is refused when:
	//   - the card has expired
	//   - the order is already paid
	//
	// For example:
	//
	//	ChargeRequest{OrderID: 42}
	//
	//mats:request Payment.charge
	ChargeRequest struct {
		OrderID int64 `json:"orderId"`
	}

	//mats:reply Payment.charge
	Charge struct {
		Approved bool `json:"approved"`
	}
)
