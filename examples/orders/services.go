package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"

	"github.com/jackc/pgx/v5"

	"github.com/matsgen/matsgen/examples/orders/order"
	"github.com/matsgen/matsgen/examples/orders/payment"
	"github.com/matsgen/matsgen/examples/orders/stock"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

type service struct {
	name   string
	schema string
	host   func(*mats.Node)
	// rows selects what the orders whose ids match $1 have written.
	rows  string
	store interface {
		driver.Database
		Close() error
	}
}

// chooseServices returns the named service, or all of them.
func chooseServices(name string) ([]*service, error) {
	all := []*service{
		{name: "order", schema: order.Schema, host: order.Host, rows: `SELECT * FROM orders WHERE id LIKE $1 ORDER BY 1`},
		{name: "stock", schema: stock.Schema, host: stock.Host, rows: `SELECT * FROM reservations WHERE order_id LIKE $1 ORDER BY 1`},
		{name: "payment", schema: payment.Schema, host: payment.Host, rows: `SELECT * FROM charges WHERE order_id LIKE $1 ORDER BY 1`},
	}
	if name == "" {
		return all, nil
	}
	for _, s := range all {
		if s.name == name {
			return []*service{s}, nil
		}
	}
	return nil, fmt.Errorf("there is no service %q; choose order, stock or payment", name)
}

// open readies the service's database: on a PostgreSQL server, or else in dir.
func (s *service) open(ctx context.Context, serverURL, dir string) (err error) {
	if serverURL == "" {
		if s.store, err = sqlite.Open(filepath.Join(dir, s.name+".db")); err != nil {
			return err
		}
		_, err = s.store.DB().ExecContext(ctx, s.schema)
		return err
	}
	own, err := url.Parse(serverURL)
	if err != nil || own.Scheme == "" {
		return errors.New("-db must be a URL such as postgres://user@localhost/postgres")
	}
	admin, err := pgx.Connect(ctx, serverURL)
	if err != nil {
		return err
	}
	defer admin.Close(ctx)
	// Processes that start together take turns. Closing admin gives up the lock.
	if _, err := admin.Exec(ctx, `SELECT pg_advisory_lock(hashtext('orders example'))`); err != nil {
		return err
	}
	database := admin.Config().Database + "_" + s.name
	var exists bool
	if err := admin.QueryRow(ctx, `SELECT count(*) > 0 FROM pg_database WHERE datname = $1`, database).Scan(&exists); err != nil {
		return err
	}
	if !exists {
		if _, err := admin.Exec(ctx, `CREATE DATABASE `+pgx.Identifier{database}.Sanitize()); err != nil {
			return err
		}
	}
	own.Path = "/" + database
	if s.store, err = postgres.Open(own.String()); err != nil {
		return err
	}
	_, err = s.store.DB().ExecContext(ctx, s.schema)
	return err
}
