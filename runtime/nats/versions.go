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

// eventLife is how long a stream of topics that is not kept by interest holds an event.
const eventLife = 7 * 24 * time.Hour

// adapt has an old server keep messages for a time, rather than by interest. When it stops
// or is killed, it would drop some that a consumer still wants.
func (v version) adapt(config jetstream.StreamConfig, q driver.Queue) jetstream.StreamConfig {
	if config.Retention == jetstream.InterestPolicy && v.before("2.9.16") {
		if config.Retention, config.MaxAge = jetstream.LimitsPolicy, eventLife; q.Kind == driver.Private {
			config.MaxAge = privateLife
		}
	}
	return config
}
