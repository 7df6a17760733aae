package mats_test

import (
	"fmt"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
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
