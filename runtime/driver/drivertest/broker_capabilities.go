package drivertest

import (
	"errors"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// skipUnless skips a test of a capability that the broker lacks.
func skipUnless(t *testing.T, has bool, capability string) {
	t.Helper()
	if !has {
		t.Skipf("the broker lacks the capability %s", capability)
	}
}

// A broker that ignored a delay or a lock would break a guarantee in silence.
func brokerRefusesUnsupported(t *testing.T, c *BrokerClient) {
	has := c.Capabilities()
	_, lockErr := c.Consume(c.patience(), driver.Source{Queue: brokerReplies, Prefetch: 1, Lock: "stage"}, make(chan driver.Delivery))
	for _, use := range []struct {
		what      string
		supported bool
		err       error
	}{
		{"declaring a delay", has.Delays, c.Declare(c.patience(), nil, []time.Duration{time.Hour})},
		{"publishing with a delay", has.Delays, Await(t, c.Post(driver.Message{To: brokerQuick, Delay: time.Hour}))},
		{"consuming with a lock", has.Locks, lockErr},
	} {
		if use.supported {
			c.must(use.what, use.err)
		} else if !errors.Is(use.err, errors.ErrUnsupported) {
			t.Errorf("%s gave %v, want errors.ErrUnsupported", use.what, use.err)
		}
	}
}
