package drivertest

import (
	"errors"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

func storeRecordsBlobs(t *testing.T, c *StoreClient) {
	at := time.UnixMilli(1000)
	want := func(key string, recorded bool) {
		t.Helper()
		tx, loan := c.Borrow()
		defer tx.Rollback()
		err := c.RecordBlobs(c.Ctx, loan, []string{key}, at)
		if _ = loan.End(); recorded != errors.Is(err, driver.ErrDuplicate) || !recorded && err != nil {
			t.Fatalf("recording %q gave %v; want a duplicate: %t", key, err, recorded)
		}
	}
	want("a", false)
	want("a", false)
	c.Must(c.RecordBlobs(c.Ctx, c.DB(), []string{"a", "b"}, at))
	want("a", true)
	want("A", false)
	c.Must(c.ForgetBlobs(c.Ctx, []string{"a", "unknown"}))
	want("a", false)
	want("b", true)
	_, err := c.Prune(c.Ctx, at.Add(time.Millisecond))
	c.Must(err)
	want("b", false)
}
