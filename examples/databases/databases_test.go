package databases

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/matsgen/matsgen/examples/databases/pgxdb"
	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/matstest"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/postgres"
)

func TestMain(m *testing.M) { testserver.Main(m) }

type buyFunc = func(context.Context, *mats.Stage, Purchase) (Receipt, error)

var tea = Purchase{ID: 1, Customer: "customer-1", Products: []string{"cup", "tea"}}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onPgxPool(t *testing.T) (*pgxpool.Pool, *postgres.Store) {
	pool := must(pgxpool.New(t.Context(), testserver.Postgres(t)))
	t.Cleanup(pool.Close)
	store := postgres.FromPool(pool)
	t.Cleanup(func() { store.Close() })
	return pool, store
}

// start makes the tables, and a node that hosts buy.
func start(t *testing.T, store driver.Database, buy buyFunc) *mats.Node {
	for statement := range strings.SplitSeq(strings.Trim(schema, ";\n"), ";") {
		store.DB().MustExec(statement)
	}
	node := must(mats.New(mats.Config{App: "shop", Broker: memory.New(), Store: store, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}))
	HostBuy(node, buy, mats.Retry(mats.RetryPolicy{Attempts: 2, Delay: time.Millisecond}))
	check(t, node.Start(t.Context()))
	t.Cleanup(func() { check(t, node.Stop(context.WithoutCancel(t.Context()))) })
	return node
}

func wantRows(t *testing.T, store driver.Database, want ...string) {
	t.Helper()
	var got []string
	check(t, store.DB().Select(&got, `SELECT customer FROM orders UNION ALL SELECT product FROM items ORDER BY 1`))
	if !slices.Equal(got, want) {
		t.Errorf("the tables hold %q, want %q", got, want)
	}
}

// testRetryAndRollback has every first attempt fail after its writes, and one order be refused after them.
func testRetryAndRollback(t *testing.T, store driver.Database, buy buyFunc) {
	node := start(t, store, func(ctx context.Context, s *mats.Stage, p Purchase) (Receipt, error) {
		receipt, err := buy(ctx, s, p)
		switch {
		case err != nil:
			return receipt, &mats.Failure{Code: "unexpected", Message: err.Error()}
		case s.Info().Attempt == 1:
			return receipt, errors.New("try again")
		case p.Customer == "blocked":
			return receipt, &mats.Failure{Code: "blocked"}
		}
		return receipt, nil
	})
	shop := NewShopClient(node)
	if receipt, err := shop.Buy.Call(t.Context(), tea); err != nil || !slices.Equal(receipt.Products, tea.Products) {
		t.Errorf("got %v, %v", receipt, err)
	}
	_, err := shop.Buy.Call(t.Context(), Purchase{ID: 2, Customer: "blocked", Products: []string{"pot"}})
	if failure, _ := errors.AsType[*mats.Failure](err); failure == nil || failure.Code != "blocked" {
		t.Errorf("got %v, want the stage's failure", err)
	}
	wantRows(t, store, "cup", "customer-1", "tea")
}

func TestRetryAndRollback(t *testing.T) {
	t.Parallel()
	for name, buy := range map[string]buyFunc{"pgx": buyWithPgx, "sqlc": buyWithSqlc, "sqlc on pgx": buyWithSqlcOnPgx} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, store := onPgxPool(t)
			testRetryAndRollback(t, store, buy)
		})
	}
}

func TestSqlcBatch(t *testing.T) {
	t.Parallel()
	_, store := onPgxPool(t)
	node := start(t, store, buyWithPgx)
	add := func(products ...string) (added []string, err error) {
		err = node.Transact(t.Context(), func(ctx context.Context, tx mats.Tx) error {
			var items []pgxdb.AddItemsParams
			for _, product := range products {
				items = append(items, pgxdb.AddItemsParams{OrderID: 1, Product: product})
			}
			pgxdb.New(postgres.Pgx(tx)).AddItems(ctx, items).QueryRow(func(_ int, product string, _ error) { added = append(added, product) })
			return nil
		})
		return added, err
	}
	if added, err := add("cup", "tea"); err != nil || !slices.Equal(added, tea.Products) {
		t.Errorf("added %q: %v", added, err)
	}
	if _, err := add("pot", "tea", "urn"); err == nil {
		t.Error("a batch committed though its error was ignored")
	}
	wantRows(t, store, "cup", "tea")
}

func TestSendInAPgxTransaction(t *testing.T) {
	t.Parallel()
	pool, store := onPgxPool(t)
	shop, ctx, purchase := NewShopClient(start(t, store, buyWithPgx)), t.Context(), tea
	err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `INSERT INTO items VALUES (0, 'gift')`); err != nil {
			return err
		}
		return shop.Buy.Send(ctx, purchase, postgres.InTx(tx))
	})
	check(t, err)
	testserver.Eventually(t, "the order is stored", func() bool { return pool.QueryRow(ctx, `SELECT FROM orders`).Scan() == nil })
	wantRows(t, store, "cup", "customer-1", "gift", "tea")
}

func TestPgxUnderMatstest(t *testing.T) {
	t.Parallel()
	_, store := onPgxPool(t)
	f := matstest.New(t, matstest.Rerun())
	node := f.Node("shop", matstest.Store(store), matstest.Schema(schema))
	HostBuy(node, buyWithSqlcOnPgx)
	f.Start()
	check(t, NewShopClient(node).Buy.Send(t.Context(), tea))
	f.Settle()
	wantRows(t, store, "cup", "customer-1", "tea")
}
