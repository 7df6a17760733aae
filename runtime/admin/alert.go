package admin

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
)

// staleAge allows for a broker that is slow to list many queues.
const staleAge = 45 * time.Second

// AlertKind says what is wrong, in words that suit a label.
type AlertKind string

// The kinds of alert. docs/monitor.md says what each means.
const (
	AlertNoConsumer   AlertKind = "no consumer"
	AlertNotRunning   AlertKind = "not running"
	AlertNotAnswering AlertKind = "not answering"
	AlertHung         AlertKind = "hung"
	AlertFailing      AlertKind = "failing"
	AlertOrphans      AlertKind = "orphaned retries"
	AlertUnhealthy    AlertKind = "unhealthy"
	AlertStuck        AlertKind = "stuck destination"
	AlertBlockedKeys  AlertKind = "blocked keys"
	AlertDeadLetters  AlertKind = "dead letters"
	AlertNotMoving    AlertKind = "not moving"
	AlertRetrying     AlertKind = "retrying"
	AlertPaused       AlertKind = "paused"
	AlertNotReady     AlertKind = "not ready"
	AlertUnknown      AlertKind = "unknown"
)

var alertOrder = []AlertKind{
	AlertNoConsumer, AlertNotRunning, AlertNotAnswering, AlertHung, AlertFailing, AlertOrphans, AlertUnhealthy,
	AlertStuck, AlertBlockedKeys, AlertDeadLetters, AlertNotMoving, AlertRetrying, AlertPaused, AlertNotReady, AlertUnknown,
}

// SeenInRestarts reports whether an ordinary restart raises such alerts for a moment.
func (k AlertKind) SeenInRestarts() bool {
	return k == AlertNoConsumer || k == AlertNotRunning || k == AlertNotAnswering
}

// An Alert is something that needs attention.
type Alert struct {
	Kind AlertKind `json:"kind"`
	// Severe says that work is not getting done. The others are warnings.
	Severe bool `json:"severe"`
	// Subject is a stage, an endpoint, a queue or a replica, or empty for the whole system.
	// Endpoint is set for the first two.
	Subject  string `json:"subject,omitempty"`
	Endpoint string `json:"endpoint,omitempty"`
	// Text is whole sentences.
	Text string `json:"text"`
	// Messages counts those that it concerns, where that is known.
	Messages int `json:"messages,omitempty"`
	// Unhosted says that nobody runs any stage of the endpoint. Its service is down, or
	// else it has been removed and can be retired.
	Unhosted bool `json:"unhosted,omitempty"`
}

// Alerts returns what needs attention, sorted by kind and then the largest first. What
// the survey cannot tell is an alert too, so there is none only if all is known to be well.
func (s Survey) Alerts(now time.Time) []Alert {
	alerts := slices.Concat(
		sourceAlerts("The broker's queues", s.At, now), sourceAlerts("The replicas", s.ReplicasAt, now),
		queueAlerts(s.Queues), replicaAlerts(s.Replicas), retryAlerts(s.Replicas), s.stageAlerts(), s.KeyAlerts)
	slices.SortStableFunc(alerts, func(a, b Alert) int {
		return cmp.Or(cmp.Compare(slices.Index(alertOrder, a.Kind), slices.Index(alertOrder, b.Kind)),
			cmp.Compare(b.Messages, a.Messages), cmp.Compare(a.Subject, b.Subject))
	})
	return alerts
}

func sourceAlerts(source string, at, now time.Time) []Alert {
	switch age := now.Sub(at); {
	case at.IsZero():
		return []Alert{{Kind: AlertUnknown, Text: source + " have not been looked at, so trouble there would not show."}}
	case age > staleAge:
		return []Alert{{Kind: AlertUnknown, Text: fmt.Sprintf("%s were last looked at %v ago.", source, age.Round(time.Second))}}
	}
	return nil
}

func queueAlerts(queues []Queue) (alerts []Alert) {
	var uncounted []string
	delayed := 0
	for _, q := range queues {
		switch depth := q.Depth(); {
		case q.Kind == QueuePrivate || q.Kind == QueueOther:
		case q.DepthUnknown:
			uncounted = append(uncounted, q.Name)
		case depth == 0:
		case q.Kind == QueueDelay:
			delayed += depth
		case q.Kind == QueueDead:
			text := counted(depth, "message", "") + " could not be handled."
			alerts = append(alerts, Alert{Kind: AlertDeadLetters, Severe: true, Subject: q.Endpoint, Endpoint: q.Endpoint, Text: text, Messages: depth})
		case q.Kind == QueueOrphan:
			text := counted(depth, "retry", "") + " fell due for a queue that had been deleted, and will stay here until moved."
			alerts = append(alerts, Alert{Kind: AlertOrphans, Severe: true, Subject: q.Name, Text: text, Messages: depth})
		}
	}
	if delayed > 0 {
		text := waiting(delayed) + " for another attempt, at services without a database."
		alerts = append(alerts, Alert{Kind: AlertRetrying, Subject: driver.DelayQueue, Text: text, Messages: delayed})
	}
	if len(uncounted) > 0 {
		text := fmt.Sprintf("The broker gives no count for %s, such as %s. A new queue may have none for a few seconds, and one that is down has none.",
			counted(len(uncounted), "queue", ""), uncounted[0])
		alerts = append(alerts, Alert{Kind: AlertUnknown, Text: text})
	}
	return alerts
}

// NotReady reports whether a replica's only trouble is that it is starting or stopping.
func NotReady(replica mats.Description) bool { return replica.Trouble == mats.ErrNotRunning.Error() }

func replicaAlerts(replicas []mats.Description) (alerts []Alert) {
	// What several replicas report is told once.
	seen := map[[2]string]bool{}
	add := func(a Alert) {
		if key := [2]string{string(a.Kind), a.Subject}; !seen[key] {
			seen[key], alerts = true, append(alerts, a)
		}
	}
	for _, r := range replicas {
		if name := r.App + " on " + r.Replica; NotReady(r) {
			add(Alert{Kind: AlertNotReady, Subject: name, Text: "It is starting or stopping."})
		} else if r.Trouble != "" {
			add(Alert{Kind: AlertUnhealthy, Severe: true, Subject: name, Text: r.Trouble})
		}
		for _, to := range r.Stuck {
			add(Alert{Kind: AlertStuck, Severe: true, Subject: to.Name, Text: "The broker does not take what " + r.App + " sends there: " + to.Cause})
		}
		if slices.ContainsFunc(r.Stages, func(s mats.StageDescription) bool { return s.Runs == nil }) {
			add(Alert{Kind: AlertUnknown, Subject: r.App, Text: "It runs the first release of matsgen, which reports neither failing runs nor retries."})
		} else if r.Retries != nil && r.Retries.Error != "" {
			add(Alert{Kind: AlertUnknown, Subject: r.App, Text: "Its retries could not be counted: " + r.Retries.Error})
		}
	}
	return alerts
}

// retryAlerts counts each database once, however many replicas share it.
func retryAlerts(replicas []mats.Description) (alerts []Alert) {
	type place struct{ database, stage string }
	byPlace, byStage := map[place]int{}, map[string]int{}
	for _, r := range replicas {
		if r.Retries != nil {
			for stage, n := range r.Retries.ByStage {
				p := place{r.Retries.Database, stage}
				byStage[stage] += max(0, n-byPlace[p])
				byPlace[p] = max(byPlace[p], n)
			}
		}
	}
	for stage, n := range byStage {
		alerts = append(alerts, Alert{Kind: AlertRetrying, Subject: stage, Endpoint: flow.EndpointOf(stage), Text: waiting(n) + " for another attempt.", Messages: n})
	}
	return alerts
}

// counted makes the plural by itself if that is empty.
func counted(n int, singular, plural string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, singular, plural)
}

func waiting(n int) string { return counted(n, "message waits", "messages wait") }
