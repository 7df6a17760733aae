package drivertest

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

func storeCountsRetries(t *testing.T, c *StoreClient) {
	changes := StoreChanges(0, 9)
	rows := changes.Outbox
	for i := range rows[:8] { // the last is a plain message
		rows[i].Message.Headers = flow.WithAttempts(nil, i/2)
	}
	rows[3].Message.To.Name = "Stock.count"
	rows[4].Fabric = "other."
	rows[5].Due = StoreEpoch.Add(time.Hour)
	rows[6].Message.Headers = flow.Cause{Reason: flow.ReasonError, Attempts: 6}.Headers(nil)
	rows[7].Message.Headers = map[string]string{"foreign": flow.HeaderAttempts}
	c.Must(c.Begin(time.Time{}).Commit(c.Ctx, changes, false))

	got, err := c.Retries(c.Ctx, storeFabric, StoreEpoch.Add(time.Minute))
	c.Must(err)
	if diff := cmp.Diff(map[string]int{"Stock.reserve": 3, "Stock.count": 1}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
