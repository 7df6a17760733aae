package main

import (
	"context"
	"log/slog"

	"github.com/dbos-inc/dbos-transact-golang/dbos"

	"github.com/matsgen/matsgen/examples/benchmark/flows"
)

// setUpDBOS runs the flow as one workflow of six transactions, with no broker.
// The steps share the system database's pool, which lets DBOS record each in
// the step's own transaction. With no key set, DBOS contacts no other service.
func setUpDBOS(ctx context.Context, e *env) (starter, error) {
	db, err := e.newPool(ctx, e.Settings[pool]+1) // its listener keeps one
	if err != nil {
		return nil, err
	}
	app, err := dbos.NewContext(ctx, dbos.Config{AppName: "orders", ApplicationVersion: "1", SystemDBPool: db, Logger: slog.Default()})
	if err != nil {
		return nil, err
	}
	source, err := dbos.NewDataSource(app, db)
	if err != nil {
		return nil, err
	}
	place := func(workflow dbos.Context, o flows.Order) (int64, error) {
		for step := range orderSteps {
			// The workflow keeps the order, so no step has to store it again.
			_, err := dbos.RunAsTransaction(workflow, source, func(ctx context.Context, tx dbos.Tx) (int64, error) {
				e.enter(o.ID, step)
				return o.ID, e.doStep(step, o,
					func(dest any, query string, args ...any) error { return tx.QueryRow(ctx, query, args...).Scan(dest) },
					func(query string, args ...any) error {
						_, err := tx.Exec(ctx, query, args...)
						return err
					})
			})
			if err != nil {
				e.fail(err)
				return 0, err
			}
		}
		return o.ID, nil
	}
	dbos.RegisterWorkflow(app, place)
	return func(_ context.Context, o flows.Order) error {
		_, err := dbos.RunWorkflow(app, place, o)
		return err
	}, dbos.Launch(app)
}
