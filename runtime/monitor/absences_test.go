package monitor

import (
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
)

func TestAbsenceTurnsRedOnlyIfItLasts(t *testing.T) {
	var a absences
	now := time.Now()
	for i, step := range []struct {
		after  time.Duration
		kind   admin.AlertKind
		severe bool
	}{
		{0, admin.AlertNotAnswering, false},
		{restartTime / 2, admin.AlertNotRunning, false},
		{restartTime / 2, admin.AlertNoConsumer, true},
		{time.Second, admin.AlertFailing, true}, // it is back
		{time.Second, admin.AlertNotRunning, false},
		{time.Hour, admin.AlertNotRunning, false}, // nobody looked meanwhile
		{restartTime, admin.AlertNotRunning, true},
	} {
		now = now.Add(step.after)
		alerts := []admin.Alert{{Kind: step.kind, Endpoint: "A.b", Severe: true}}
		a.downgrade(alerts, now)
		if alerts[0].Severe != step.severe {
			t.Errorf("step %d: severe is %v", i, alerts[0].Severe)
		}
	}
}
