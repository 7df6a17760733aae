package testserver_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/matsgen/matsgen/internal/testserver"
)

func TestPgBouncerSharesServerConnections(t *testing.T) {
	t.Parallel()
	url := testserver.ThroughPgBouncer(t, testserver.Postgres(t), "default_pool_size = 1")
	var backends [2]int
	for i := range backends {
		conn, err := pgx.Connect(t.Context(), url)
		testserver.Require(t, err)
		defer conn.Close(t.Context())
		testserver.Require(t, conn.QueryRow(t.Context(), "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&backends[i]))
	}
	if backends[0] != backends[1] {
		t.Errorf("two open clients were served by the backends %v", backends)
	}
}

func TestPgBouncerTellsOfItsOwnEnd(t *testing.T) {
	t.Parallel()
	start := func() *testserver.PgBouncer {
		b, err := testserver.StartPgBouncer(t.Context(), "127.0.0.1:1", "admin_users = postgres")
		testserver.Require(t, err)
		return b
	}
	closed, ended := start(), start()
	defer ended.Close()
	closed.Close()
	testserver.Require(t, closed.Wait())

	console, err := pgx.Connect(t.Context(), "postgres://postgres@"+ended.Addr()+"/pgbouncer")
	testserver.Require(t, err)
	defer console.Close(t.Context())
	_, _ = console.Exec(t.Context(), "SHUTDOWN") // It gives no answer.
	if err := ended.Wait(); err == nil || !strings.Contains(err.Error(), "SHUTDOWN") {
		t.Errorf("Wait returned %v", err)
	}
}
