package nats

import (
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/mod/semver"

	"github.com/matsgen/matsgen/runtime/driver"
)

// A version is a server's, such as 2.15.3. Older ones lose confirmed messages in several ways.
type version string

func (v version) before(other version) bool {
	return semver.Compare("v"+string(v), "v"+string(other)) < 0
}

// check refuses a server whose losses the driver cannot prevent.
func (v version) check(clustered bool) error {
	switch {
	case v.before("2.9.0"):
		return refusal{fmt.Errorf("version %s of the server is too old; upgrade it to a current release", v)}
	case clustered && v.before("2.11.0"):
		// A new leader can skip the messages that the old one was to deliver again.
		return refusal{fmt.Errorf("a cluster of version %s can lose messages; upgrade it to a current release", v)}
	case !v.before("2.9.16") && v.before("2.10.27"):
		// Its start removes what consumers seem to have acknowledged, and that can include open messages.
		return refusal{fmt.Errorf("version %s of the server can lose messages when it restarts; upgrade it to a current release", v)}
	}
	return nil
}

// trims is false for a server on which a purge can also remove later messages.
func (v version) trims() bool { return !v.before("2.9.16") }

const (
	// aged is the description of a shared stream that cannot be trimmed, and eventLife is how long that of the topics then keeps an event.
	aged      = "aged"
	eventLife = 7 * 24 * time.Hour
)

// adapt has a shared stream keep its messages for a time, if it cannot be trimmed.
func (v version) adapt(config jetstream.StreamConfig, q driver.Queue) jetstream.StreamConfig {
	if !q.Kind.Shared() && !v.trims() {
		if config.Description, config.MaxAge = aged, eventLife; q.Kind == driver.Private {
			config.MaxAge = privateLife
		}
	}
	return config
}
