package nats

import (
	"testing"
	"time"
)

func TestATrimIsDeferredForAWhileOnly(t *testing.T) {
	var trims trimmer
	began := time.Now()
	for _, step := range []struct {
		second           time.Duration
		unattended, want bool
	}{{0, false, false}, {5, true, true}, {10, false, false}, {15, true, true}, {70, true, true}, {75, true, false}, {80, true, true}} {
		if got := trims.defers(step.unattended, began.Add(step.second*time.Second)); got != step.want {
			t.Errorf("at second %d, got %t", step.second, got)
		}
	}
}
