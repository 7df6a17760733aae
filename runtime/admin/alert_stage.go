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

// A stageState joins what the broker and the replicas say of one stage.
type stageState struct {
	id, endpoint   string
	ready, unacked int
	// consumers are those of its ordinary queue, which has at most one for each replica.
	consumers int
	outRate   float64
	// usageUnknown says that consumers and outRate are, and ratesUnknown that outRate is.
	usageUnknown, ratesUnknown bool
	hosts                      []stageHost
}

type stageHost struct {
	replica *mats.Description
	*mats.StageDescription
}

// attended reports whether anyone runs the stage. One whose workers are all busy has
// no consumer, but holds messages.
func (s *stageState) attended() bool { return len(s.hosts)+s.consumers+s.unacked > 0 }

func (s Survey) stagesByEndpoint() map[string][]*stageState {
	byID, byEndpoint := map[string]*stageState{}, map[string][]*stageState{}
	named := func(id, endpoint string) *stageState {
		if byID[id] == nil {
			byID[id] = &stageState{id: id, endpoint: endpoint}
			byEndpoint[endpoint] = append(byEndpoint[endpoint], byID[id])
		}
		return byID[id]
	}
	for _, q := range s.Queues {
		if q.Stage == "" {
			continue
		}
		stage := named(q.Stage, q.Endpoint)
		stage.ready, stage.unacked, stage.outRate = stage.ready+q.Ready, stage.unacked+q.Unacked, stage.outRate+q.OutRate
		if q.Kind == QueueOrdinary {
			stage.consumers, stage.usageUnknown, stage.ratesUnknown = q.Consumers, q.UsageUnknown, q.RatesUnknown
		}
	}
	for i, r := range s.Replicas {
		for j, hosted := range r.Stages {
			stage := named(hosted.ID, hosted.Endpoint)
			stage.hosts = append(stage.hosts, stageHost{&s.Replicas[i], &r.Stages[j]})
		}
	}
	return byEndpoint
}

func (s Survey) stageAlerts() (alerts []Alert) {
	heard := !s.ReplicasAt.IsZero()
	for endpoint, stages := range s.stagesByEndpoint() {
		unhosted := heard && !slices.ContainsFunc(stages, (*stageState).attended)
		if unhosted && !slices.ContainsFunc(stages, func(s *stageState) bool { return s.ready > 0 }) {
			text := "No replica that hosts it answers. Is its service running?"
			alerts = append(alerts, Alert{Kind: AlertNotRunning, Severe: true, Subject: endpoint, Endpoint: endpoint, Text: text, Unhosted: true})
		}
		for _, stage := range stages {
			for _, a := range []*Alert{stage.noConsumer(heard), stage.notAnswering(heard), stage.hung(), stage.failing(), stage.notMoving(), stage.paused()} {
				if a != nil {
					a.Subject, a.Endpoint, a.Unhosted = stage.id, endpoint, unhosted
					alerts = append(alerts, *a)
				}
			}
		}
	}
	return alerts
}

func (s *stageState) noConsumer(heard bool) *Alert {
	if s.ready == 0 || s.attended() || s.usageUnknown && !heard {
		return nil
	}
	return &Alert{Kind: AlertNoConsumer, Severe: true, Messages: s.ready, Text: waiting(s.ready) + ", and no replica is taking any. Is its service running?"}
}

func (s *stageState) notAnswering(heard bool) *Alert {
	// The broker may go on counting a cancelled consumer while that holds a message.
	missing := s.consumers - s.unacked - len(s.hosts)
	if !heard || !s.attended() || len(s.hosts) > 0 && missing <= 0 {
		return nil
	}
	text := fmt.Sprintf("A replica takes its messages but does not answer, while %s. It has just stopped, or is frozen or overloaded.",
		counted(len(s.hosts), "other does", "others do"))
	if len(s.hosts) == 0 {
		text = "A replica takes its messages, but none answers. It has just stopped, or is frozen or overloaded."
	}
	return &Alert{Kind: AlertNotAnswering, Severe: true, Messages: s.ready + s.unacked, Text: text}
}

func (s *stageState) hung() *Alert {
	var worst *stageHost
	severe, running := false, 0
	for i, h := range s.hosts {
		running += h.Busy * h.Batch
		if h.Runs == nil {
			continue
		}
		limit := max(hungAfter, hungFactor*h.Runs.Usual)
		if h.Runs.Longest > limit && (worst == nil || h.Runs.Longest > worst.Runs.Longest) {
			worst = &s.hosts[i]
			severe = h.Runs.Longest > hungFactor*limit && h.Busy >= h.Concurrency && h.Runs.Succeeded+h.Runs.Failed == 0
		}
	}
	if worst == nil {
		return nil
	}
	depth := s.ready + s.unacked
	text := fmt.Sprintf("A run on %s has taken %v so far, and %d of its %s busy.", worst.replica.Replica, worst.Runs.Longest.Round(time.Second),
		worst.Busy, counted(worst.Concurrency, "worker is", "workers are"))
	return &Alert{Kind: AlertHung, Severe: severe && depth > running, Messages: depth, Text: text + unfinished(depth)}
}

// failing judges each replica by itself, so that sound ones do not hide one that is not.
func (s *stageState) failing() *Alert {
	var sum mats.Runs
	severe, affected := false, 0
	for _, h := range s.hosts {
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
		humanize.Comma(int64(bad)), how, affected, counted(len(s.hosts), "replica", ""))
	return &Alert{Kind: AlertFailing, Severe: severe, Messages: bad, Text: text}
}

// notMoving is for messages that no replica admits to working on. It is also the only
// sign of a hung stage on the first release.
func (s *stageState) notMoving() *Alert {
	depth, able := s.ready+s.unacked, false
	for _, h := range s.hosts {
		if r := h.Runs; r == nil && s.ratesUnknown || r != nil && h.Busy+r.Succeeded+r.Failed+r.Retried+r.DeadLettered > 0 {
			return nil
		}
		able = able || !h.Paused && !NotReady(*h.replica)
	}
	if !able || depth == 0 || s.outRate > 0 {
		return nil
	}
	return &Alert{Kind: AlertNotMoving, Messages: depth, Text: waiting(depth) + ", and none was finished in the last few seconds."}
}

func (s *stageState) paused() *Alert {
	paused := 0
	for _, h := range s.hosts {
		if h.Paused {
			paused++
		}
	}
	if paused == 0 {
		return nil
	}
	depth := s.ready + s.unacked
	return &Alert{Kind: AlertPaused, Messages: depth, Text: fmt.Sprintf("Paused on %d of %s.", paused, counted(len(s.hosts), "replica", "")) + unfinished(depth)}
}

// unfinished is a sentence to append, unless there are no messages.
func unfinished(messages int) string {
	if messages == 0 {
		return ""
	}
	return " " + waiting(messages) + "."
}
