package mats_test

import (
	"testing"

	"github.com/matsgen/matsgen/runtime/memory"
)

func TestStoredTablesGainSettings(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"v1", "v2"} {
		for name, open := range stores {
			t.Run(version+"/"+name, func(t *testing.T) {
				t.Parallel()
				f := newFabric(t, memory.New(), open(t))
				f.restore("testdata/" + version + "/" + name + ".sql")
				count := func(query string) (n int) {
					f.check(f.store.DB().GetContext(f.ctx, &n, query))
					return n
				}
				before := count("SELECT count(*) FROM mats_outbox")
				f.check(f.store.Migrate(f.ctx))
				if !must(f.store.SwapSetting(f.ctx, "mats.", "name", "", "value")) {
					t.Error("the setting was not stored")
				}
				if after := count("SELECT count(*) FROM mats_outbox"); after != before || after == 0 {
					t.Errorf("the outbox had %d rows, and has %d", before, after)
				}
				if highest := count("SELECT max(version) FROM mats_schema"); highest != 2 {
					t.Errorf("the highest version is %d, so the first release could not start", highest)
				}
			})
		}
	}
}
