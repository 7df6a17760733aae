// Package workload is the application that the chaos run tries to break: three
// services, each with its own database, that move money between accounts.
//
//	teller  starts Bank.transfer, and hears of its end at Teller.done or Teller.note
//	  bank      Bank.transfer debits an account, and calls
//	    clearing  Clearing.clear, which at random credits an account itself or calls
//	      bank      Bank.credit
//
// Some flows start Bank.split instead, a saga with a gather, timeouts, undos, an
// await, timers and subscriptions. Others, some of them large, wait for the slow
// Clearing.review.
//
// Every message carries a ticket, drawn at random by the run that sent it. Every
// run writes an entry with the tickets that it took and gave. That is all that
// the checker knows of flows, so a new kind of step needs only to give a ticket
// for each run that must follow it, and to record those that it takes.
//
// Beside these, the teller starts the keyed flows Bank.ordered and Bank.unique, which
// the bank cancels at random. They move no money, and write events instead of entries.
package workload

import (
	"context"
	"fmt"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/runtime/mats"
)

//go:generate go tool matsgen

// The services' names.
const (
	Teller   = "teller"
	Bank     = "bank"
	Clearing = "clearing"
)

// Settings say how a replica hosts its endpoints.
type Settings struct {
	Batch mats.HostOption
	// Options are for the endpoints that have no waits, and are not slow.
	Options []mats.HostOption
	// Hurry is closed when the slow stage is to be slow no more.
	Hurry <-chan struct{}
}

// Services holds, by name, the function that hosts each service's endpoints.
var Services = map[string]func(*mats.Node, Settings){
	Teller:   hostTeller,
	Bank:     hostBank,
	Clearing: hostClearing,
}

const accounts = 50_000

// CreateTables prepares the database of any service.
func CreateTables(ctx context.Context, db *sqlx.DB) error {
	// Entries have no key, so that nothing but the runtime keeps a repeat out.
	_, err := db.ExecContext(ctx, fmt.Sprintf(`
		CREATE TABLE entries (flow text, stage text, outcome text, took text, gave text, account int, cents bigint);
		CREATE TABLE accounts (id int, balance bigint) WITH (fillfactor = 80);
		INSERT INTO accounts SELECT id, 0 FROM generate_series(1, %d) id;
		CREATE INDEX ON accounts (id);
		CREATE TABLE pending (flow text, ticket text, cents bigint, await boolean, resend_at timestamptz);
		CREATE INDEX ON pending (flow);
		CREATE TABLE errands (key text, flow text PRIMARY KEY, due timestamptz, repeatable boolean);
		ANALYZE accounts;`, accounts)+eventTables)
	return err
}
