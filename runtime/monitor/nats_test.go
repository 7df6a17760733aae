package monitor_test

import (
	"strings"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/nats"
)

func TestPagesOnNATS(t *testing.T) {
	t.Parallel()
	r := newRig(t, admin.Config{Broker: nats.New(testserver.NATS(t).URL())}, anyone).openShop()
	r.await("./", "Nothing needs attention", "Bank.charge", "Depth Consumers")
	if text := r.await("endpoint?id=Bank.charge", "Taken Consumers", "ordinary 0 0 1").text(); strings.Contains(text, "?") {
		t.Errorf("a figure is unknown: %s", text)
	}
	id := r.kill(order{ID: "a", Error: "declined"})[0].ID
	r.await("./", "1 message could not be handled")
	r.await("search?q=declined", "Bank.charge", "declined")
	r.await("letter?endpoint=Bank.charge&id="+id, "declined", "Shop.place")
	r.mended.Store(true)
	r.act("letters", "endpoint=Bank.charge&action=reissue&id="+id, "1 letter reissued")
	r.awaitFinished("a")
}
