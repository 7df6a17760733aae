package rabbit

import (
	"fmt"
	"math"
	"strings"

	"github.com/matsgen/matsgen/runtime/driver"
)

// limits hold for every RabbitMQ server, whatever its settings.
var limits = driver.Limits{
	BodySize:   512 << 20, // the highest max_message_size
	HeaderSize: 64 << 10,  // half of the default frame_max
	NameSize:   math.MaxUint8,
	Prefetch:   math.MaxUint16,
}

func (*conn) Limits() driver.Limits { return limits }

func (c *conn) Capabilities() driver.Capabilities {
	return driver.Capabilities{Delays: true, Locks: true, FixedPrefetch: c.clustered}
}

func checkMessage(prefix string, m *driver.Message) error {
	for name := range m.Headers {
		if reservedHeader(name) {
			return fmt.Errorf("header name %.64q is reserved for the broker", name)
		}
	}
	return limits.CheckMessage(prefix, m)
}

// reservedHeader reports whether the broker adds the header or acts on it.
func reservedHeader(name string) bool {
	return strings.HasPrefix(name, "x-") || name == "CC" || name == "BCC"
}

func checkSource(prefix string, s driver.Source) error {
	if name := lockName(prefix, s.Lock); len(name) > limits.NameSize {
		return fmt.Errorf("lock name %q is over %d bytes", name, limits.NameSize)
	}
	return limits.CheckSource(prefix, s)
}

// lockName returns the name of the queue that stands for a lock.
func lockName(prefix, lock string) string { return prefix + "~lock." + lock }
