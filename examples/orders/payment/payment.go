// Package payment is the service that takes the money.
package payment

import (
	"context"

	"github.com/matsgen/matsgen/examples/orders/paymentapi"
	"github.com/matsgen/matsgen/runtime/mats"
)

// Schema creates the service's table. It has no unique key: that a charge is
// made once is the runtime's doing.
const Schema = `CREATE TABLE IF NOT EXISTS charges (order_id TEXT NOT NULL, account TEXT NOT NULL, cents BIGINT NOT NULL);`

// Host puts the service's endpoints on a node.
func Host(node *mats.Node) {
	paymentapi.HostCharge(node, func(ctx context.Context, s *mats.Stage, r paymentapi.ChargeRequest) (paymentapi.Charge, error) {
		_, err := s.Tx().ExecContext(ctx, `INSERT INTO charges VALUES ($1, $2, $3)`, r.OrderID, r.Account, r.Cents)
		return paymentapi.Charge{Cents: r.Cents}, err
	})
}
