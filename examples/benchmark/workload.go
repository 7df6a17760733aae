package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/examples/benchmark/flows"
)

// The services. The shop starts each flow and hosts its terminator.
const (
	orderService = iota
	stockService
	paymentService
	shopService
	services
)

// route gives the service that runs each step of the order flow.
var route = [...]int{orderService, stockService, orderService, paymentService, orderService, shopService}

const (
	orderSteps = len(route)
	lastStep   = orderSteps - 1
	bodySize   = 600

	// No key, so that a repeated effect shows instead of failing.
	createEffects = `CREATE TABLE effects (flow BIGINT NOT NULL, step INTEGER NOT NULL, customer VARCHAR(64) NOT NULL)`
	insertEffect  = `INSERT INTO effects VALUES ($1, $2, $3)`

	// A typical stage also reads an account, and then changes it.
	accounts       = 10_000
	createAccounts = `CREATE TABLE accounts (id bigint PRIMARY KEY, owner text NOT NULL, cents bigint NOT NULL);
		INSERT INTO accounts SELECT n, 'owner ' || n, 0 FROM generate_series(0, 9999) n; ANALYZE accounts`
	selectAccount = `SELECT owner FROM accounts WHERE id = $1`
	updateAccount = `UPDATE accounts SET cents = cents + $2 WHERE id = $1`
)

// doStep runs a stage's statements, through whichever library the two functions stand for.
func (e *env) doStep(step int, o flows.Order, scan func(dest any, query string, args ...any) error, exec func(query string, args ...any) error) error {
	customer := o.Customer
	if isTypical(e.Variant) {
		account := o.ID % accounts
		if err := scan(&customer, selectAccount, account); err != nil {
			return err
		}
		if err := exec(updateAccount, account, step); err != nil {
			return err
		}
	}
	return exec(insertEffect, o.ID, step, customer)
}

// pgxQuerier is what a pgx pool, a pgx.Tx and a postgres.PgxTx have in common.
type pgxQuerier interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	QueryRow(context.Context, string, ...any) pgx.Row
}

func (e *env) doStepOnPgx(ctx context.Context, on pgxQuerier, step int, o flows.Order) error {
	return e.doStep(step, o,
		func(dest any, query string, args ...any) error { return on.QueryRow(ctx, query, args...).Scan(dest) },
		func(query string, args ...any) error {
			_, err := on.Exec(ctx, query, args...)
			return err
		})
}

// sampleOrder returns an order whose JSON takes about size bytes.
func sampleOrder(size int) flows.Order {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	o := flows.Order{Customer: "ada@example.com"}
	for left := size - jsonSize(o); left > 40; {
		line := flows.Line{
			SKU: fmt.Sprintf("%08X", random.Uint32()),
			Name: pick("blue", "steel", "large", "oak", "glass", "linen", "matte") + " " +
				pick("kettle", "mug", "teapot", "tray", "whisk", "ladle", "apron", "sieve"),
			Quantity: 1 + random.IntN(12),
			Cents:    random.IntN(20_000),
		}
		o.Lines = append(o.Lines, line)
		left -= jsonSize(line) + 1
	}
	return o
}

func jsonSize(v any) int {
	text, _ := json.Marshal(v) // plain structs cannot fail
	return len(text)
}

// awaitRows gives the last stages time to commit, since a flow counts as over
// when its last stage begins. Rows that never come are for checkRows to report.
func awaitRows(ctx context.Context, dbs []*sqlx.DB, want int64) error {
	deadline := time.Now().Add(20 * time.Second)
	return poll(ctx, func() (bool, error) {
		var total int64
		for _, db := range dbs {
			var n int64
			if err := db.GetContext(ctx, &n, `SELECT count(*) FROM effects`); err != nil {
				return false, err
			}
			total += n
		}
		return total >= want || time.Now().After(deadline), nil
	})
}

// checkRows fails unless dbs hold exactly one row for each step of the flows
// numbered from 1 to count.
func checkRows(ctx context.Context, dbs []*sqlx.DB, count int64, steps int) error {
	type effect struct {
		Flow int64
		Step int
	}
	written := map[effect]int{}
	for _, db := range dbs {
		var rows []effect
		if err := db.SelectContext(ctx, &rows, `SELECT flow, step FROM effects`); err != nil {
			return err
		}
		for _, row := range rows {
			written[row]++
		}
	}
	for flow := range count {
		for step := range steps {
			if n := written[effect{flow + 1, step}]; n != 1 {
				return fmt.Errorf("step %d of flow %d wrote %d rows", step, flow+1, n)
			}
		}
	}
	if stray := int64(len(written)) - count*int64(steps); stray > 0 {
		return fmt.Errorf("%d rows belong to no flow", stray)
	}
	return nil
}
