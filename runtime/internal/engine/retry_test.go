package engine

import (
	"testing"
	"time"
)

func TestJitterSpreadsPausesWithinThePolicy(t *testing.T) {
	p := RetryPolicy{Delay: time.Second, MaxDelay: 10 * time.Second}
	for attempts, bounds := range map[int][2]time.Duration{1: {1000, 1250}, 4: {8000, 10_000}, 9: {8000, 10_000}} {
		seen := map[time.Duration]bool{}
		for range 100 {
			pause := p.jitter(p.pause(attempts))
			if seen[pause] = true; pause < bounds[0]*time.Millisecond || pause > bounds[1]*time.Millisecond {
				t.Fatalf("the pause after %d attempts is %v", attempts, pause)
			}
		}
		if len(seen) < 50 {
			t.Errorf("after %d attempts there are %d distinct pauses", attempts, len(seen))
		}
	}
	if fixed := (RetryPolicy{Delay: time.Second, MaxDelay: time.Second}); fixed.jitter(time.Second) != time.Second {
		t.Error("a fixed pause has changed")
	}
}
