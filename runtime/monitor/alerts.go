package monitor

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor/internal/display"
)

const (
	// maxAlerts bounds each kind, so that none pushes another out of sight.
	maxAlerts = 6
	// restartTime is how long a service may be away before that shows in red.
	restartTime = 30 * time.Second
)

// An alert is an [admin.Alert] as a page shows it.
type alert struct {
	admin.Alert
	// Omitted is set on a line that stands for those of its kind that are left out.
	Omitted int
}

// Level is the CSS class.
func (a alert) Level() string {
	if a.Severe {
		return "bad"
	}
	return "warn"
}

func (a alert) Label() string { return strings.ToUpper(string(a.Kind[:1])) + string(a.Kind[1:]) }

func (a alert) Link() string {
	switch {
	case a.Endpoint == "":
		return ""
	case a.Kind == admin.AlertDeadLetters:
		return display.BoxLink("dead", admin.Box{Endpoint: a.Endpoint})
	}
	return display.EndpointLink(a.Endpoint)
}

// limitAlerts bounds each kind. A filter only decides which come first: it may name an app
// that has stopped, and nothing tells which endpoints were that app's.
func limitAlerts(alerts []alert, matches func(alert) bool) (shown []alert) {
	for len(alerts) > 0 {
		n := slices.IndexFunc(alerts, func(a alert) bool { return a.Kind != alerts[0].Kind })
		if n < 0 {
			n = len(alerts)
		}
		kind := slices.Clone(alerts[:n])
		moveFirst(kind, func(a alert) bool { return a.Severe })
		moveFirst(kind, matches)
		first := display.FirstOf(kind, maxAlerts)
		shown, alerts = append(shown, first.Items...), alerts[n:]
		if first.Omitted > 0 {
			severe := slices.ContainsFunc(kind[maxAlerts:], func(a alert) bool { return a.Severe })
			shown = append(shown, alert{admin.Alert{Kind: kind[0].Kind, Severe: severe}, first.Omitted})
		}
	}
	return shown
}

// absences remembers since when each endpoint has been seen to lack its service.
type absences struct {
	mu       sync.Mutex
	since    map[string]time.Time
	lookedAt time.Time
}

// downgrade makes warnings of the alerts that may yet turn out to be a restart.
func (a *absences) downgrade(alerts []admin.Alert, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	earlier := a.since
	if now.Sub(a.lookedAt) > restartTime { // the service may have been back meanwhile
		earlier = nil
	}
	a.since, a.lookedAt = map[string]time.Time{}, now
	for i, each := range alerts {
		if !each.Kind.SeenInRestarts() {
			continue
		}
		since, known := earlier[each.Endpoint]
		if !known {
			since = now
		}
		a.since[each.Endpoint] = since
		alerts[i].Severe = each.Severe && now.Sub(since) >= restartTime
	}
}
