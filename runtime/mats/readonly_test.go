package mats_test

import (
	"context"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/postgres"
)

func TestReadOnlyDatabaseThatRecoversAfterTheTenthRunUsesNoAttempt(t *testing.T) {
	t.Parallel()
	store := must(postgres.Open(testserver.OwnPostgres(t).URL()))
	f := newFabric(t, memory.New(), store)
	setReadOnly := func(value string) {
		must(store.DB().ExecContext(f.ctx, "ALTER SYSTEM SET default_transaction_read_only = "+value))
		must(store.DB().ExecContext(f.ctx, "SELECT pg_reload_conf()"))
		f.eventually("the setting holds", func() bool {
			return f.count("pg_settings WHERE name = 'default_transaction_read_only' AND setting = '"+value+"'") == 1
		})
	}
	failures := 0
	node := f.node()
	noter := hostTerminator(node, "T.note", func(ctx context.Context, s *mats.Stage, text string) error {
		err := note(ctx, s.Tx(), text)
		if failures++; failures == 10 {
			setReadOnly("off")
		}
		return err
	}, noRetry)
	f.start(node)
	setReadOnly("on")
	f.check(noter.Send(f.ctx, "healthy"))
	f.eventually("it is handled or charged", func() bool { return f.count("notes") == 1 || strings.Contains(f.logs.String(), "stage failed") })
	if f.count("notes") != 1 {
		t.Error("the message used an attempt")
	}
}
