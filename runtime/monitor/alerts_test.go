package monitor_test

import (
	"testing"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/memory"
)

func TestStuckDestinationNeedsAttention(t *testing.T) {
	t.Parallel()
	r := newRig(t, admin.Config{Broker: memory.New()}, nil).openShop()
	conn, err := r.broker.Connect(t.Context(), driver.Client{Prefix: r.prefix})
	r.check(err)
	queues, err := r.broker.(driver.Administrable).Admin(driver.Client{Prefix: r.prefix}, "")
	r.check(err)
	_, err = queues.Delete(t.Context(), "Bank.charge")
	r.check(err)
	r.check(conn.Declare(t.Context(), []driver.Queue{{Name: "Bank.charge", Kind: driver.Transient}}, nil))
	r.send("Shop.place", order{ID: "a"})
	r.await("./", "Needs attention Stuck destination Bank.charge", "what shop sends", "exists as another kind")
}
