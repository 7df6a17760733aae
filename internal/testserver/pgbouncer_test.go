package testserver_test

import (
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
