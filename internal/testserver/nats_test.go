package testserver

import (
	"testing"
)

func TestNATSHasJetStreamUnlessLeftOff(t *testing.T) {
	t.Parallel()
	for server, want := range map[*NATSServer]bool{NATS(t): false, OwnNATS(t, NATSWithoutJetStream()): true} {
		var state struct{ Disabled bool }
		check(t, server.Monitor(t.Context(), "/jsz", &state))
		if state.Disabled != want {
			t.Errorf("JetStream is disabled: %t, want %t", state.Disabled, want)
		}
	}
}

func TestNATSClusterOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	c, err := StartNATSCluster(t.Context(), 3)
	Require(t, err)
	defer c.Close()
	first, err := c.Leader(t.Context())
	check(t, err)

	check(t, first.Kill())
	Eventually(t, "another member leads", func() bool {
		leader, err := c.Leader(t.Context())
		return err == nil && leader != first
	})
	check(t, first.Restart(t.Context()))
	check(t, c.Ready(t.Context()))
}
