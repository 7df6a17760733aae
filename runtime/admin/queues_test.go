package admin

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/memory"
)

func TestClassify(t *testing.T) {
	for _, want := range []Queue{
		{Name: "Order.place", Kind: QueueOrdinary, Service: "Order", Endpoint: "Order.place", Stage: "Order.place"},
		{Name: "Order.v2.place:Pay~interactive", Kind: QueueInteractive, Service: "Order", Endpoint: "Order.v2.place", Stage: "Order.v2.place:Pay"},
		{Name: "Order.place~transient", Kind: QueueTransient, Service: "Order", Endpoint: "Order.place", Stage: "Order.place"},
		{Name: "Order.place~express", Kind: QueueExpress, Service: "Order", Endpoint: "Order.place", Stage: "Order.place"},
		{Name: "Order.place~dead", Kind: QueueDead, Service: "Order", Endpoint: "Order.place"},
		{Name: "Order.place~muted", Kind: QueueMuted, Service: "Order", Endpoint: "Order.place"},
		{Name: "~delay.1000ms", Kind: QueueDelay},
		{Name: "~orphan", Kind: QueueOrphan},
		{Name: "~lock.Order.place", Kind: QueuePrivate},
		{Name: "web.eu~replies.1", Kind: QueuePrivate},
		{Name: "web~listens.1", Kind: QueuePrivate},
		{Name: "Order.place:Pay~dead", Kind: QueueOther},
		{Name: "Order.<b>", Kind: QueueOther},
		{Name: "", Kind: QueueOther},
	} {
		if got := classify(want.Name); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

type noListing struct{ driver.Admin }

func (noListing) Queues(context.Context) ([]driver.QueueStats, error) { return nil, ErrNoListing }

func TestOutageIsNotBlamedOnTheListing(t *testing.T) {
	c, err := Connect(t.Context(), Config{Broker: memory.New(), Patience: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close(t.Context())
	c.admin = noListing{}
	if _, err := c.Queues(t.Context()); !errors.Is(err, ErrNoListing) {
		t.Errorf("with the broker there: got %v, want ErrNoListing", err)
	}
	if err := c.conn.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := c.Queues(t.Context()); err == nil || errors.Is(err, ErrNoListing) || !strings.Contains(err.Error(), "the broker is away") {
		t.Errorf("with the broker away: got %v", err)
	}
}
