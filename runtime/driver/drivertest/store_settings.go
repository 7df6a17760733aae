package drivertest

import (
	"maps"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
)

func storeKeepsSettings(t *testing.T, c *StoreClient) {
	swap := func(name, from, to string, want bool) {
		t.Helper()
		if got, err := c.SwapSetting(c.Ctx, storeFabric, name, from, to); err != nil || got != want {
			t.Fatalf("swapping %.20q from %.20q to %.20q: got %t, %v; want %t", name, from, to, got, err, want)
		}
	}
	list := func(fabric, prefix string, want map[string]string) {
		t.Helper()
		if got, err := c.Settings(c.Ctx, fabric, prefix); err != nil || !maps.Equal(got, want) {
			t.Fatalf("the settings of %q under %q are %.20q, %v; want %.20q", fabric, prefix, got, err, want)
		}
	}
	swap("a", "", "", true)
	swap("a", "x", "y", false)
	swap("a", "", "x", true)
	swap("a", "", "y", false)
	swap("a", "", "", false)
	swap("a", "X", "y", false)
	swap("a", "x ", "", false)
	swap("a", "x", "x", true)
	swap("a", "x", "y", true)
	list(storeFabric, "", map[string]string{"a": "y"})
	swap("a", "y", "", true)
	list(storeFabric, "", nil)

	long, large := "p_"+strings.Repeat("å", 199), strings.Repeat(`blåbær🫐'\?`, 600)
	for name, value := range map[string]string{long: large, "p_": "1", "P_": "2", "pq": "3", "o": "4"} {
		swap(name, "", value, true)
	}
	list(storeFabric, "p_", map[string]string{long: large, "p_": "1"})
	list("other.", "", nil)
	swap(long, large, "", true)
}

func storeSwapsSettingForOne(t *testing.T, c *StoreClient) {
	for from, round := "", 0; round < 6; round++ {
		to := []string{"a", "b", ""}[round%3]
		var rivals errgroup.Group
		var winners atomic.Int32
		for range 6 {
			rivals.Go(func() error {
				swapped, err := c.SwapSetting(c.Ctx, storeFabric, "leader", from, to)
				if swapped {
					winners.Add(1)
				}
				return err
			})
		}
		c.Must(rivals.Wait())
		if winners.Load() != 1 {
			t.Fatalf("%d rivals changed %q to %q", winners.Load(), from, to)
		}
		from = to
	}
}

// The first release refuses tables whose highest version is above 2.
func storeAllowsAdditions(t *testing.T, c *StoreClient) {
	var highest int
	c.Must(c.DB().GetContext(c.Ctx, &highest, "SELECT max(version) FROM mats_schema"))
	if highest != 2 {
		t.Errorf("the highest version is %d, so the first release could not start", highest)
	}
	c.Exec(c.DB(), "INSERT INTO mats_schema (version) VALUES (-999)")
	c.Must(c.Migrate(c.Ctx))
}
