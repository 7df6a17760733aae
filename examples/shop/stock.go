package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/matsgen/matsgen/runtime/mats"
)

// A ProductQuery asks for all products.
//
//mats:request Shop.products
type ProductQuery struct{}

// A ProductList has what the shop sells, in stock or not.
//
//mats:reply Shop.products
type ProductList struct {
	Products []Product `json:"products"`
}

// A Product has a price, and a number in stock.
type Product struct {
	Name  string `json:"name"`
	Cents int    `json:"cents"`
	Stock int    `json:"stock"`
}

//mats:request Stock.reserve
type Item struct{ Order, Product string }

//mats:reply Stock.reserve
//mats:request Stock.release
type Reservation struct {
	Item
	Cents int
}

func listProducts(ctx context.Context, s *mats.Stage, _ ProductQuery) (list ProductList, err error) {
	err = s.Tx().SelectContext(ctx, &list.Products, `SELECT * FROM products ORDER BY cents`)
	return list, err
}

func (sh shop) reserve(ctx context.Context, s *mats.Stage, item Item) (Reservation, error) {
	time.Sleep(sh.delay)
	r := Reservation{Item: item}
	err := s.Tx().GetContext(ctx, &r.Cents, `UPDATE products SET stock = stock - 1 WHERE name = $1 AND stock > 0 RETURNING cents`, item.Product)
	if errors.Is(err, sql.ErrNoRows) {
		return r, &mats.Failure{Code: "out-of-stock", Message: item.Product + " is sold out."}
	} else if err != nil {
		return r, err
	}
	return r, sh.record(ctx, s.Tx(), item.Order, "reserved")
}

func (sh shop) release(ctx context.Context, s *mats.Stage, r Reservation) error {
	time.Sleep(sh.delay)
	if _, err := s.Tx().ExecContext(ctx, `UPDATE products SET stock = stock + 1 WHERE name = $1`, r.Product); err != nil {
		return err
	}
	return sh.record(ctx, s.Tx(), r.Order, "released")
}
