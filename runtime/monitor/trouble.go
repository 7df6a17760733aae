package monitor

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
)

const (
	// maxTroubles bounds each kind, so that none pushes another out of sight.
	maxTroubles = 6
	// restartTime is how long a service may be away before that shows in red.
	restartTime = 30 * time.Second
)

// A trouble is an alert as a page shows it.
type trouble struct {
	admin.Alert
	// Omitted is set on a line that stands for those of its kind that are left out.
	Omitted int
}

// Level is the CSS class.
func (t trouble) Level() string {
	if t.Severe {
		return "bad"
	}
	return "warn"
}

func (t trouble) Label() string { return strings.ToUpper(string(t.Kind[:1])) + string(t.Kind[1:]) }

func (t trouble) Link() string {
	switch {
	case t.Endpoint == "":
		return ""
	case t.Kind == admin.AlertDeadLetters:
		return boxLink("dead", admin.Box{Endpoint: t.Endpoint})
	}
	return endpointLink(t.Endpoint)
}

// shortlist bounds each kind. A filter only decides which come first: it may name an app
// that has stopped, and nothing tells which endpoints were that app's.
func shortlist(troubles []trouble, matches func(trouble) bool) (shown []trouble) {
	for len(troubles) > 0 {
		n := slices.IndexFunc(troubles, func(t trouble) bool { return t.Kind != troubles[0].Kind })
		if n < 0 {
			n = len(troubles)
		}
		kind := slices.Clone(troubles[:n])
		troubleFirst(kind, func(t trouble) bool { return t.Severe })
		troubleFirst(kind, matches)
		first := firstOf(kind, maxTroubles)
		shown, troubles = append(shown, first.Items...), troubles[n:]
		if first.Omitted > 0 {
			severe := slices.ContainsFunc(kind[maxTroubles:], func(t trouble) bool { return t.Severe })
			shown = append(shown, trouble{admin.Alert{Kind: kind[0].Kind, Severe: severe}, first.Omitted})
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

// soften makes warnings of the alerts that may yet turn out to be a restart.
func (a *absences) soften(alerts []admin.Alert, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	earlier := a.since
	if now.Sub(a.lookedAt) > restartTime { // the service may have been back meanwhile
		earlier = nil
	}
	a.since, a.lookedAt = map[string]time.Time{}, now
	for i, alert := range alerts {
		if !alert.Kind.SeenInRestarts() {
			continue
		}
		since, known := earlier[alert.Endpoint]
		if !known {
			since = now
		}
		a.since[alert.Endpoint] = since
		alerts[i].Severe = alert.Severe && now.Sub(since) >= restartTime
	}
}
