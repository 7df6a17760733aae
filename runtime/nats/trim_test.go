package nats

import "testing"

func TestATrimIsDeferredForAWhileOnly(t *testing.T) {
	var trims trimmer
	for _, step := range []struct {
		name                        string
		times                       int
		removable, unattended, want bool
	}{
		{"all consumers are attended", 2, true, false, true},
		{"one is not", maxDeferrals, true, true, false},
		{"the wait is over", 1, true, true, true},
		{"a new wait begins", maxDeferrals - 1, true, true, false},
		{"there is nothing to remove", 1, false, false, false},
		{"the next wait is a whole one", maxDeferrals, true, true, false},
		{"the consumer is attended again", 1, true, false, true},
	} {
		for i := range step.times {
			if got := trims.due(step.removable, step.unattended); got != step.want {
				t.Fatalf("%s: trim %d is due: %t", step.name, i, got)
			}
		}
	}
}
