package mats_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"golang.org/x/sync/errgroup"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/postgres"
)

// runTypedSQL has arguments that only the server's description tells how to encode.
func runTypedSQL(ctx context.Context, on mats.Tx) error {
	var got string
	err := on.GetContext(ctx, &got, "SELECT concat($1::jsonb->>'A', $2::jsonb->>'b', $3::int[])", struct{ A int }{1}, []byte(`{"b":2}`), []int{3})
	if err == nil && got != "12{3}" {
		err = fmt.Errorf("the arguments came back as %q", got)
	}
	if err != nil {
		return err
	}
	stmt, err := on.PrepareContext(ctx, "SELECT $1::int")
	if err != nil {
		return err
	}
	defer stmt.Close()
	return stmt.QueryRowContext(ctx, 1).Scan(new(int))
}

func TestFlowsRunThroughPgBouncer(t *testing.T) {
	t.Parallel()
	for name, ownPool := range map[string]bool{"Open": false, "New": true, "FromPool": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Taking server connections in turn shows at once what is left on one.
			url := testserver.ThroughPgBouncer(t, testserver.Postgres(t), "default_pool_size = 4", "server_round_robin = 1")
			store := must(postgres.Open(url))
			switch name {
			case "New":
				db := sqlx.MustOpen("pgx", url)
				t.Cleanup(func() { db.Close() })
				store = postgres.New(db)
			case "FromPool":
				store = postgres.FromPool(openPgxPool(t, url))
			}
			f := newFabric(t, memory.New(), store)
			node := f.node()
			var runs atomic.Int32
			hostFunc(node, "T.leaf", func(ctx context.Context, s *mats.Stage, text string) (string, error) {
				runs.Add(1)
				return text, errors.Join(postgres.Pgx(s.Tx()).QueryRow(ctx, "SELECT $1::text", text).Scan(&text), runTypedSQL(ctx, s.Tx()))
			})
			top := hostSteps(node, "T.top", step("", gathering("Back", "T.leaf")),
				codegen.GatherStep("Back", func(_ noStages, ctx context.Context, flow *textFlow, replies []string) (mats.Outcome, error) {
					outcome, _ := codegen.EndOutcome(flow.Stage)
					return outcome, note(ctx, flow.Tx(), strings.Join(replies, " "))
				}))
			f.start(node)

			const flows = 24
			var senders errgroup.Group
			var want []string
			for i := range flows {
				text := "flow " + strconv.Itoa(i)
				want = append(want, text)
				senders.Go(func() error {
					if i%2 == 0 {
						return top.Send(f.ctx, text, mats.After(time.Millisecond))
					}
					if !ownPool {
						if err := runTypedSQL(f.ctx, store.DB()); err != nil {
							return err
						}
					}
					tx, err := store.DB().BeginTxx(f.ctx, nil)
					if err != nil {
						return err
					}
					defer func() { _ = tx.Rollback() }()
					if err := top.Send(f.ctx, text, mats.InTx(tx)); err != nil {
						return err
					}
					return tx.Commit()
				})
			}
			f.check(senders.Wait())
			f.store = driver.StoreOf(openPostgres(t, url))
			f.wantNotes(want...)
			if logs := f.logs.String(); runs.Load() != 2*flows || strings.Contains(logs, "level=WARN") {
				t.Errorf("got %d runs, want %d and no warnings", runs.Load(), 2*flows)
			}
			for range 8 {
				if f.count("pg_prepared_statements")+f.count("pg_settings WHERE source = 'session' AND name LIKE 'tcp%'") > 0 {
					t.Fatal("a statement or a setting was left on a server connection")
				}
			}
		})
	}
}

func TestDirectConnectionsKeepStatementsPrepared(t *testing.T) {
	t.Parallel()
	f := newFabric(t, memory.New(), stores["postgres"](t))
	f.store.DB().SetMaxOpenConns(1)
	node := f.node()
	noter := hostNoter(node, "T.note")
	f.start(node)
	f.check(noter.Send(f.ctx, "hello"))
	f.wantNotes("hello")
	if f.count("pg_prepared_statements WHERE statement LIKE 'INSERT INTO %mats_inbox%'") == 0 {
		t.Error("the commit's statement is not prepared")
	}
}
