package admin

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/matsgen/matsgen/runtime/mats"
)

const (
	// A run is hung after hungAfter, or hungFactor times as long as its stage usually takes.
	// It is severe after hungFactor times that again, if it holds up other messages.
	hungAfter, hungFactor = 10 * time.Second, 3
	// minErrors keeps one bad run from making a stage a failing one.
	minErrors = 3
	// An answer with a Failure is often a stage's job, so it takes minFailures of them, and
	// failureRatio for each success.
	minFailures, failureRatio = 10, 9
)

// attended reports whether anyone runs the stage. One whose workers are all busy has
// no consumer, but holds messages.
func (s *Stage) attended() bool { return len(s.Hosts)+s.Total.Consumers+s.Total.Unacked > 0 }

func (s Survey) stageAlerts() (alerts []Alert) {
	heard := !s.ReplicasAt.IsZero()
	for _, e := range s.Endpoints() {
		// Retiring leaves only the letters.
		stages := slices.DeleteFunc(e.Stages, func(s *Stage) bool { return len(s.Queues)+len(s.Hosts) == 0 })
		unhosted := heard && len(stages) > 0 && !slices.ContainsFunc(stages, (*Stage).attended)
		if unhosted && !slices.ContainsFunc(stages, func(s *Stage) bool { return s.Total.Ready > 0 }) {
			text := "No replica that hosts it answers. Is its service running?"
			alerts = append(alerts, Alert{Kind: AlertNotRunning, Severe: true, Subject: e.ID, Endpoint: e.ID, Text: text, Unhosted: true})
		}
		for _, stage := range stages {
			for _, a := range []*Alert{stage.noConsumer(heard), stage.notAnswering(heard), stage.hung(), stage.failing(), stage.notMoving(), stage.paused()} {
				if a != nil {
					a.Subject, a.Endpoint, a.Unhosted = stage.ID, e.ID, unhosted
					alerts = append(alerts, *a)
				}
			}
		}
	}
	return alerts
}

func (s *Stage) noConsumer(heard bool) *Alert {
	if s.Total.Ready == 0 || s.attended() || s.Total.UsageUnknown && !heard {
		return nil
	}
	return &Alert{Kind: AlertNoConsumer, Severe: true, Messages: s.Total.Ready, Text: waiting(s.Total.Ready) + ", and no replica is taking any. Is its service running?"}
}

func (s *Stage) notAnswering(heard bool) *Alert {
	// The broker may go on counting a cancelled consumer while that holds a message.
	missing := s.Total.Consumers - s.Total.Unacked - len(s.Hosts)
	if !heard || !s.attended() || len(s.Hosts) > 0 && missing <= 0 {
		return nil
	}
	text := fmt.Sprintf("A replica takes its messages but does not answer, while %s. It has just stopped, or is frozen or overloaded.",
		counted(len(s.Hosts), "other does", "others do"))
	if len(s.Hosts) == 0 {
		text = "A replica takes its messages, but none answers. It has just stopped, or is frozen or overloaded."
	}
	return &Alert{Kind: AlertNotAnswering, Severe: true, Messages: s.Total.Depth(), Text: text}
}

func (s *Stage) hung() *Alert {
	var worst *Host
	severe, running := false, 0
	for i, h := range s.Hosts {
		running += h.Busy * h.Batch
		if h.Runs == nil || h.Runs.RateLimited {
			continue
		}
		limit := max(hungAfter, hungFactor*h.Runs.Usual)
		if h.Runs.Longest > limit && (worst == nil || h.Runs.Longest > worst.Runs.Longest) {
			worst = &s.Hosts[i]
			severe = h.Runs.Longest > hungFactor*limit && h.Busy >= h.Concurrency && h.Runs.Succeeded+h.Runs.Failed == 0
		}
	}
	if worst == nil {
		return nil
	}
	depth := s.Total.Depth()
	text := fmt.Sprintf("A run on %s has taken %v so far, and %d of its %s busy.", worst.Node.Replica, worst.Runs.Longest.Round(time.Second),
		worst.Busy, counted(worst.Concurrency, "worker is", "workers are"))
	return &Alert{Kind: AlertHung, Severe: severe && depth > running, Messages: depth, Text: text + unfinished(depth)}
}

// failing judges each replica by itself, so that sound ones do not hide one that is not.
func (s *Stage) failing() *Alert {
	var sum mats.Runs
	severe, affected := false, 0
	for _, h := range s.Hosts {
		if h.Runs == nil {
			continue
		}
		r := *h.Runs
		errors, committed := r.Retried+r.DeadLettered, r.Succeeded+r.Failed
		mostly := errors >= minErrors && errors > committed
		if mostly || r.Retried > 0 && committed == 0 || r.Failed >= max(minFailures, failureRatio*r.Succeeded) {
			severe, affected = severe || mostly, affected+1
			sum.Succeeded, sum.Failed, sum.Retried = sum.Succeeded+r.Succeeded, sum.Failed+r.Failed, sum.Retried+errors
		}
	}
	if affected == 0 {
		return nil
	}
	bad, how := sum.Retried, "ended in an error"
	if !severe && sum.Failed > bad {
		bad, how = sum.Failed, "answered with a failure"
	}
	text := fmt.Sprintf("Of %s in the last half minute, %s %s, on %d of %s.", counted(sum.Succeeded+sum.Failed+sum.Retried, "run", ""),
		humanize.Comma(int64(bad)), how, affected, counted(len(s.Hosts), "replica", ""))
	return &Alert{Kind: AlertFailing, Severe: severe, Messages: bad, Text: text}
}

// notMoving is for messages that no replica admits to working on. It is also the only
// sign of a hung stage on the first release.
func (s *Stage) notMoving() *Alert {
	depth, able := s.Total.Depth(), false
	for _, h := range s.Hosts {
		if r := h.Runs; r == nil && s.Total.RatesUnknown || r != nil && (r.RateLimited || h.Busy+r.Succeeded+r.Failed+r.Retried+r.DeadLettered > 0) {
			return nil
		}
		able = able || !h.Paused && !NotReady(*h.Node)
	}
	if !able || depth == 0 || s.Total.OutRate > 0 {
		return nil
	}
	return &Alert{Kind: AlertNotMoving, Messages: depth, Text: waiting(depth) + ", and none was finished in the last few seconds."}
}

func (s *Stage) paused() *Alert {
	paused := 0
	for _, h := range s.Hosts {
		if h.Paused {
			paused++
		}
	}
	if paused == 0 {
		return nil
	}
	depth := s.Total.Depth()
	return &Alert{Kind: AlertPaused, Messages: depth, Text: fmt.Sprintf("Paused on %d of %s.", paused, counted(len(s.Hosts), "replica", "")) + unfinished(depth)}
}

// unfinished is a sentence to append, unless there are no messages.
func unfinished(messages int) string {
	if messages == 0 {
		return ""
	}
	return " " + waiting(messages) + "."
}
