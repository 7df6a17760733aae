// Package stock is the service that keeps the goods.
package stock

import (
	"context"
	"database/sql"
	"errors"

	"github.com/matsgen/matsgen/examples/orders/stockapi"
	"github.com/matsgen/matsgen/runtime/mats"
)

// Schema creates the service's tables and fills the shelves.
const Schema = `
CREATE TABLE IF NOT EXISTS items (sku TEXT PRIMARY KEY, cents BIGINT NOT NULL, available BIGINT NOT NULL);
CREATE TABLE IF NOT EXISTS reservations (order_id TEXT NOT NULL, sku TEXT NOT NULL, quantity INTEGER NOT NULL);
INSERT INTO items VALUES ('kettle', 3900, 100000), ('mug', 850, 100000), ('teapot', 2400, 0) ON CONFLICT DO NOTHING;`

// Host puts the service's endpoints on a node.
func Host(node *mats.Node) {
	stockapi.HostReserve(node, reserve)
}

func reserve(ctx context.Context, s *mats.Stage, r stockapi.ReserveRequest) (stockapi.Reservation, error) {
	var cents int64
	err := s.Tx().GetContext(ctx, &cents,
		`UPDATE items SET available = available - $1 WHERE sku = $2 AND available >= $1 RETURNING cents`, r.Quantity, r.SKU)
	if errors.Is(err, sql.ErrNoRows) {
		return stockapi.Reservation{Reserved: false}, nil
	} else if err != nil {
		return stockapi.Reservation{}, err
	}
	_, err = s.Tx().ExecContext(ctx, `INSERT INTO reservations VALUES ($1, $2, $3)`, r.OrderID, r.SKU, r.Quantity)
	return stockapi.Reservation{Reserved: true, Cents: cents * int64(r.Quantity)}, err
}
