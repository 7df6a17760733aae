package mats_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/postgres"
)

func TestKeyedFlowsRunOnOneConnectionAndThroughPgBouncer(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"one connection", "PgBouncer"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, size := testserver.Postgres(t), 1
			if name == "PgBouncer" {
				url, size = testserver.ThroughPgBouncer(t, url, "default_pool_size = 2", "server_round_robin = 1"), 8
			}
			f := newFabric(t, memory.New(), must(postgres.Open(url)))
			f.store.DB().SetMaxOpenConns(size)
			node := f.node()
			sequence := hostSequence(node)
			f.start(node)
			var want []string
			for i := range 40 {
				request := fmt.Sprint("k", i%10, " ", i/10)
				want = append(want, fmt.Sprint(request, " is ", i/10))
				f.check(sequence.Send(f.ctx, request))
			}
			f.wantNotes(want...)
			f.wantNoKeyLeft()
			for range size {
				var setting string
				if f.check(f.store.DB().GetContext(f.ctx, &setting, "SHOW synchronous_commit")); setting != "on" {
					f.Errorf("a connection is left with synchronous_commit %s", setting)
				}
			}
		})
	}
}

func TestRequestsForALockedKeyLeaveAConnectionFree(t *testing.T) {
	t.Parallel()
	url := testserver.Postgres(t)
	f := newFabric(t, memory.New(), must(postgres.Open(url)))
	f.store.DB().SetMaxOpenConns(3)
	outside := sqlx.MustOpen("pgx", url)
	defer outside.Close()
	node, sender := f.node(), f.node(withoutStore)
	hostHook(node, true, 0)
	hook := codegen.NewEndpoint[string, string](sender, "T.hook", firstWord)
	f.start(node, sender)
	f.check(node.SetConcurrency(f.ctx, "T.hook", 4))
	f.check(hook.Send(f.ctx, "a first"))
	f.awaitStatus(node, "T.hook", "a", mats.Awaiting, 0)

	f.check(node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error {
		f.check(codegen.Cancel(ctx, node, "T.hook", "a", nil))
		for i := range 4 {
			f.check(hook.Send(f.ctx, fmt.Sprint("a ", i)))
		}
		f.eventually("the requests wait for the key's lock", func() (locked bool) {
			f.check(outside.Get(&locked, "SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"))
			return locked && node.Describe().Stages[0].Busy == 4
		})
		limited, cancel := context.WithTimeout(f.ctx, 15*time.Second) // The runtime's statements give up after 20.
		defer cancel()
		return f.store.DB().PingContext(limited)
	}))
}
