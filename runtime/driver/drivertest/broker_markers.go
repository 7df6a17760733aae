package drivertest

import "testing"

func brokerKeepsMarker(t *testing.T, c *BrokerClient) {
	wantMarked := func(c *BrokerClient, name string, want bool) {
		t.Helper()
		if got, err := c.Marked(c.patience(), name); got != want || err != nil {
			t.Errorf("Marked(%q) = %v, %v; want %v", name, got, err, want)
		}
	}
	peer := c.Peer()
	wantMarked(c, "A1", false)
	c.must("mark", c.Mark(c.patience(), "A1"))
	c.must("mark again", c.Mark(c.patience(), "A1"))
	c.must("close", c.Close(c.patience()))
	wantMarked(peer, "A1", true)
	wantMarked(peer, "B2", false)
	wantMarked(ConnectBroker(t, c.broker), "A1", false)
}
