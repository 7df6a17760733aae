// Package databases has one stage, written with each of the usual database libraries. It is a
// module of its own, so that matsgen does not depend on them.
package databases

import (
	"context"
	_ "embed"

	"github.com/jackc/pgx/v5"
	"gorm.io/gorm"

	"github.com/matsgen/matsgen/examples/databases/pgxdb"
	"github.com/matsgen/matsgen/examples/databases/sqldb"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/matsgorm"
	"github.com/matsgen/matsgen/runtime/postgres"
)

//go:generate go run github.com/sqlc-dev/sqlc/cmd/sqlc@v1.31.1 generate
//go:generate go tool matsgen

//go:embed schema.sql
var schema string

// A Purchase asks for an order to be stored.
//
//mats:request Shop.buy
type Purchase struct {
	ID       int64
	Customer string
	Products []string
}

// A Receipt lists the products that the database holds for the order.
//
//mats:reply Shop.buy
type Receipt struct{ Products []string }

func buyWithPgx(ctx context.Context, s *mats.Stage, p Purchase) (Receipt, error) {
	tx := postgres.Pgx(s.Tx())
	if _, err := tx.Exec(ctx, `INSERT INTO orders VALUES ($1, $2)`, p.ID, p.Customer); err != nil {
		return Receipt{}, err
	}
	rows, _ := tx.Query(ctx, `INSERT INTO items SELECT $1, unnest($2::text[]) RETURNING product`, p.ID, p.Products)
	products, err := pgx.CollectRows(rows, pgx.RowTo[string])
	return Receipt{Products: products}, err
}

func buyWithSqlc(ctx context.Context, s *mats.Stage, p Purchase) (Receipt, error) {
	queries := sqldb.New(s.Tx())
	order, err := queries.AddOrder(ctx, sqldb.AddOrderParams{ID: p.ID, Customer: p.Customer})
	if err != nil {
		return Receipt{}, err
	}
	for _, product := range p.Products {
		if err := queries.AddItem(ctx, sqldb.AddItemParams{OrderID: order.ID, Product: product}); err != nil {
			return Receipt{}, err
		}
	}
	products, err := queries.ProductsOf(ctx, order.ID)
	return Receipt{Products: products}, err
}

func buyWithSqlcOnPgx(ctx context.Context, s *mats.Stage, p Purchase) (Receipt, error) {
	queries := pgxdb.New(postgres.Pgx(s.Tx()))
	order, err := queries.AddOrder(ctx, pgxdb.AddOrderParams{ID: p.ID, Customer: p.Customer})
	if err != nil {
		return Receipt{}, err
	}
	var items []pgxdb.CopyItemsParams
	for _, product := range p.Products {
		items = append(items, pgxdb.CopyItemsParams{OrderID: order.ID, Product: product})
	}
	if _, err := queries.CopyItems(ctx, items); err != nil {
		return Receipt{}, err
	}
	products, err := queries.ProductsOf(ctx, order.ID)
	return Receipt{Products: products}, err
}

type order struct {
	ID       int64
	Customer string
	Items    []item
}

type item struct {
	OrderID int64  `gorm:"primaryKey"`
	Product string `gorm:"primaryKey"`
}

type gormShop struct{ db *gorm.DB }

func (shop gormShop) buy(ctx context.Context, s *mats.Stage, p Purchase) (receipt Receipt, err error) {
	db := matsgorm.Tx(ctx, shop.db, s.Tx())
	o := order{ID: p.ID, Customer: p.Customer}
	for _, product := range p.Products {
		o.Items = append(o.Items, item{Product: product})
	}
	if err := db.Create(&o).Error; err != nil {
		return Receipt{}, err
	}
	err = db.Model(item{}).Where("order_id = ?", o.ID).Order("product").Pluck("product", &receipt.Products).Error
	return receipt, err
}
