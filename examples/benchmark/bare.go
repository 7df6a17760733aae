package main

import (
	"context"
	"encoding/json"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/examples/benchmark/flows"
)

// A hop does one step's work, and returns the body of the next message.
type hop func(step int, body []byte) ([]byte, error)

// setUpBare decodes, inserts and encodes, with nothing to stop a repeat.
func setUpBare(ctx context.Context, e *env) (starter, error) {
	var dbs [services]*sqlx.DB
	for i := range dbs {
		address, err := e.newPostgres(ctx)
		if err != nil {
			return nil, err
		}
		if dbs[i], err = sqlx.Open("pgx", address.String()); err != nil {
			return nil, err
		}
		dbs[i].SetMaxOpenConns(e.Settings[pool])
		dbs[i].SetMaxIdleConns(e.Settings[pool])
	}
	return e.transport().startChain(ctx, e, func(step int, body []byte) ([]byte, error) {
		var o flows.Order
		if err := json.Unmarshal(body, &o); err != nil {
			return nil, err
		}
		if _, err := dbs[route[step]].ExecContext(ctx, insertEffect, o.ID, step, o.Customer); err != nil || step == lastStep {
			return nil, err
		}
		return json.Marshal(o)
	})
}

// setUpBroker passes each body on unread.
func setUpBroker(ctx context.Context, e *env) (starter, error) {
	return e.transport().startChain(ctx, e, func(_ int, body []byte) ([]byte, error) { return body, nil })
}
