package nats

import (
	"errors"
	"testing"

	"github.com/matsgen/matsgen/runtime/driver"
)

func TestVersionsThatLoseMessagesAreRefused(t *testing.T) {
	for v, want := range map[version]struct{ single, cluster bool }{
		"2.8.4": {}, "2.9.10": {single: true}, "2.9.25": {}, "2.10.7": {}, "2.10.27": {single: true},
		"2.11.0": {true, true}, "2.16.0-RC.1": {true, true}, "3.0.0": {true, true},
	} {
		for clustered, taken := range map[bool]bool{false: want.single, true: want.cluster} {
			if err := v.check(clustered); taken != (err == nil) || err != nil && !errors.Is(err, driver.ErrRefused) {
				t.Errorf("%s, clustered %t: got %v", v, clustered, err)
			}
		}
	}
}
