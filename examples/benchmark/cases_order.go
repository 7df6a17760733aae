package main

// The cases here run the order flow with one thing changed.

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/examples/benchmark/flows"
	"github.com/matsgen/matsgen/internal/testserver"
	matsdriver "github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/mysql"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

// caseLoad is how many flows a case keeps in flight, unless it has a reason.
const caseLoad = 256

func (e *env) reportOrders(ctx context.Context, d deployment, n int) (string, error) {
	start, err := e.deploy(ctx, d)
	if err != nil {
		return "", err
	}
	text, err := e.report(ctx, e.awaited(start), n)
	// A case may go on to remove its databases.
	for _, node := range e.nodes {
		err = errors.Join(err, node.Stop(ctx))
	}
	return text, err
}

func postgresCase(ctx context.Context, e *env) (string, error) {
	return e.reportOrders(ctx, deployment{}, caseLoad)
}

// deployRivals starts each deployment with a prefix and databases of its own.
func (e *env) deployRivals(ctx context.Context, deployments ...deployment) (rivals []flow, err error) {
	for _, d := range deployments {
		e.Run += "x"
		start, err := e.deploy(ctx, d)
		if err == nil {
			err = e.awaited(start)(ctx, e.nextOrder()) // It pays for the declarations.
		}
		if err != nil {
			return nil, err
		}
		rivals = append(rivals, e.awaited(start))
	}
	return rivals, nil
}

// pgxCase compares stages on postgres.Pgx with those on Tx.
func pgxCase(variant string) caseFunc {
	return func(ctx context.Context, e *env) (string, error) {
		e.Variant = variant
		onPgx := func(ctx context.Context, s *mats.Stage, step int, o flows.Order) error {
			e.enter(o.ID, step)
			return e.doStepOnPgx(ctx, postgres.Pgx(s.Tx()), step, o)
		}
		onPool := func(ctx context.Context) (matsdriver.Database, error) {
			pool, err := e.newPool(ctx, 16)
			if err != nil {
				return nil, err
			}
			return postgres.FromPool(pool), nil
		}
		rivals, err := e.deployRivals(ctx, deployment{}, deployment{work: onPgx}, deployment{work: onPgx, newStore: onPool})
		if err != nil {
			return "", err
		}
		shares, err := e.takeTurns(ctx, rivals, caseLoad)
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("%s of the rate on Tx; %s with FromPool", shares[1], shares[2]), e.check(ctx)
	}
}

func sqliteCase(ctx context.Context, e *env) (string, error) {
	dir, err := os.MkdirTemp("", "matsgen-benchmark")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	return e.reportOrders(ctx, deployment{newStore: func(ctx context.Context) (matsdriver.Database, error) {
		store, err := sqlite.Open(filepath.Join(dir, fmt.Sprintf("%d.db", len(e.effects))))
		if err != nil {
			return nil, err
		}
		return store, e.addEffects(ctx, store.DB())
	}, work: e.inserter(sqlx.QUESTION)}, caseLoad)
}

func mysqlCase(ctx context.Context, e *env) (string, error) {
	server, err := testserver.StartMySQL(ctx)
	if errors.Is(err, testserver.ErrNotInstalled) {
		return "skipped: " + err.Error(), nil
	} else if err != nil {
		return "", err
	}
	defer server.Close()
	return e.reportOrders(ctx, deployment{newStore: func(ctx context.Context) (matsdriver.Database, error) {
		dsn, err := server.NewDatabase(ctx)
		if err != nil {
			return nil, err
		}
		store, err := mysql.Open(dsn)
		if err != nil {
			return nil, err
		}
		return store, e.addEffects(ctx, store.DB())
	}, work: e.inserter(sqlx.QUESTION)}, caseLoad)
}

func memoryCase(ctx context.Context, e *env) (string, error) {
	return e.reportOrders(ctx, deployment{broker: memory.New()}, caseLoad)
}

func bodyCase(size, n int) caseFunc {
	return func(ctx context.Context, e *env) (string, error) {
		e.order = sampleOrder(size)
		return e.reportOrders(ctx, deployment{}, n)
	}
}

// delayCase adds delay to each round trip to the database.
func delayCase(delay time.Duration) caseFunc {
	return func(ctx context.Context, e *env) (string, error) {
		server, err := url.Parse(e.Postgres)
		if err != nil {
			return "", err
		}
		if server.Host, err = startDelayProxy(server.Host, delay); err != nil {
			return "", err
		}
		e.Postgres = server.String()
		return e.reportOrders(ctx, deployment{}, caseLoad)
	}
}

// hotRowsCase compares Batch with the default, where every stage also updates one of its
// service's few counters, and then holds that for a while.
func hotRowsCase(counters int64, hold time.Duration) caseFunc {
	return func(ctx context.Context, e *env) (string, error) {
		insert := e.inserter(sqlx.DOLLAR)
		single := deployment{
			newStore: func(ctx context.Context) (matsdriver.Database, error) {
				store, err := e.postgresStore(ctx)
				if err != nil {
					return nil, err
				}
				_, err = store.DB().ExecContext(ctx, `CREATE TABLE counters (id bigint PRIMARY KEY, n bigint DEFAULT 0);
					INSERT INTO counters (id) VALUES (0), (1), (2), (3)`)
				return store, err
			},
			work: func(ctx context.Context, s *mats.Stage, step int, o flows.Order) error {
				if err := insert(ctx, s, step, o); err != nil {
					return err
				}
				_, err := s.Tx().ExecContext(ctx, `UPDATE counters SET n = n + 1 WHERE id = $1`, o.ID%counters)
				time.Sleep(hold)
				return err
			},
		}
		batched := single
		if batched.options = batching(32); hold > 0 { // Batch has one worker by default, which a slow stage lacks in any case.
			batched.options = append(batched.options, mats.Concurrency(8))
		}
		rivals, err := e.deployRivals(ctx, single, batched)
		if err != nil {
			return "", err
		}
		shares, err := e.takeTurns(ctx, rivals, 64)
		if err != nil {
			return "", err
		}
		return "Batch(32) has " + shares[1] + " of the rate without", e.check(ctx)
	}
}

// fillInbox writes keys that are spread evenly over all UUIDs, and times over
// the last six days, none of them old enough to prune. Both ascend, for speed.
const fillInbox = `
	INSERT INTO mats_inbox (message_id, stage, recorded_at)
	SELECT (lpad(to_hex(i * 4294967295 / $1::bigint), 8, '0') || '000050008000000000000000')::uuid,
		'Order.place', $2::bigint - ($1 - i) * 518400000 / $1
	FROM generate_series(1, $1::bigint) i`

// fillTimers writes timers that are due from tomorrow on.
const fillTimers = `
	INSERT INTO mats_outbox (id, due_at, queue_kind, fabric, queue, message_id, headers, body)
	SELECT gen_random_uuid(), $2::bigint + 86400000 + i, 0, $3::text, 'Order.place', '', '', convert_to(repeat('x', 300), 'UTF8')
	FROM generate_series(1, $1::bigint) i`

func fullInboxCase(rows int) caseFunc {
	return fullTableCase(rows, func(ctx context.Context, e *env, n int) error {
		_, err := e.effects[0].ExecContext(ctx, fillInbox, n, time.Now().UnixMilli())
		return err
	})
}

func pendingTimersCase(rows int) caseFunc {
	return fullTableCase(rows, func(ctx context.Context, e *env, n int) error {
		_, err := e.effects[0].ExecContext(ctx, fillTimers, n, time.Now().UnixMilli(), e.Run+".")
		return err
	})
}

// fullTableCase puts all services in one database, so every stage meets the rows.
func fullTableCase(rows int, fill func(ctx context.Context, e *env, rows int) error) caseFunc {
	return func(ctx context.Context, e *env) (string, error) {
		address, err := e.newPostgres(ctx)
		if err != nil {
			return "", err
		}
		start, err := e.deploy(ctx, deployment{newStore: func(context.Context) (matsdriver.Database, error) {
			return postgres.Open(address.String())
		}})
		if err != nil {
			return "", err
		}
		db := e.effects[0]
		var rates [2]float64
		for i, n := range []int{0, rows} {
			if err := fill(ctx, e, n); err != nil {
				return "", err
			}
			// Or else the server would tidy up after the filling while we measure.
			for _, chore := range []string{`VACUUM ANALYZE`, `CHECKPOINT`} {
				if _, err := db.ExecContext(ctx, chore); err != nil {
					return "", err
				}
			}
			s, err := e.loaded(ctx, e.awaited(start), caseLoad)
			if err != nil {
				return "", err
			}
			rates[i] = s.Flows
		}
		return fmt.Sprintf("%.0f%% of the empty rate (%.0f against %.0f flows/s) with %d rows",
			100*rates[1]/rates[0], rates[1], rates[0], rows), e.check(ctx)
	}
}
