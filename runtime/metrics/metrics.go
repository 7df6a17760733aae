// Package metrics exports what a node does to Prometheus. The file alerts.yml
// beside it has rules to start from.
package metrics

import (
	"context"
	"fmt"
	"sync"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/matsgen/matsgen/runtime/mats"
)

// buckets reach from a quick handler to a long backlog, in seconds.
var buckets = []float64{.0005, .0015, .005, .015, .05, .15, .5, 1.5, 5, 15, 60, 300, 1800}

// Install registers the metrics of a node. They carry its app and prefix as labels,
// so different nodes can share a registry.
func Install(node *mats.Node, registerer prometheus.Registerer) error {
	d := node.Describe()
	c := newCollector(node)
	if err := prometheus.WrapRegistererWith(prometheus.Labels{"app": d.App, "prefix": d.Prefix}, registerer).Register(c); err != nil {
		return fmt.Errorf("metrics: %w", err)
	}
	node.Intercept(mats.Interceptor{Complete: c.observe})
	return nil
}

type collector struct {
	node                             *mats.Node
	runs, dead, bytes, initiations   *prometheus.CounterVec
	phases, initiationTimes, timings *prometheus.HistogramVec
	figures                          *prometheus.SummaryVec
	targets, names, destinations     bounded
}

func newCollector(node *mats.Node) *collector {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	return &collector{
		node:            node,
		runs:            counter("mats_stage_runs_total", "Runs of a stage, by how they ended.", "stage", "verdict"),
		dead:            counter("mats_dead_letters_total", "Dead letters that a stage has made, reports of failures included.", "stage"),
		bytes:           counter("mats_stage_bytes_total", "Bytes that a stage has received and sent.", "stage", "direction"),
		phases:          histogram("mats_stage_duration_seconds", "Time that a run spent in queue, handler, commit and publish.", "stage", "phase"),
		initiations:     counter("mats_initiations_total", "Sends, calls and transactions from outside any stage.", "kind", "to", "verdict"),
		initiationTimes: histogram("mats_initiation_duration_seconds", "Time that an initiation took; for a call, until its reply.", "kind", "to"),
		timings:         histogram("mats_timed_seconds", "Times from Stage.Time.", "stage", "name"),
		figures:         prometheus.NewSummaryVec(prometheus.SummaryOpts{Name: "mats_measured", Help: "Figures from Stage.Measure."}, []string{"stage", "name"}),
	}
}

func (c *collector) vectors() []prometheus.Collector {
	return []prometheus.Collector{c.runs, c.dead, c.bytes, c.phases, c.initiations, c.initiationTimes, c.timings, c.figures}
}

func (c *collector) observe(_ context.Context, done *mats.Completion) {
	if done.Stage == "" {
		kind := string(done.Initiation.Kind)
		to := c.targets.label(kind, done.Initiation.To)
		c.initiations.WithLabelValues(kind, to, string(done.Verdict)).Inc()
		c.initiationTimes.WithLabelValues(kind, to).Observe(done.Total.Seconds())
		return
	}
	stage := done.Stage
	c.runs.WithLabelValues(stage, string(done.Verdict)).Inc()
	if done.Verdict == mats.DeadLettered {
		c.dead.WithLabelValues(stage).Inc()
	}
	if reports := done.Reports(); reports > 0 {
		c.dead.WithLabelValues(stage).Add(float64(reports))
	}
	if done.Received == nil || done.Verdict == mats.Aborted {
		return
	}
	c.bytes.WithLabelValues(stage, "in").Add(float64(done.Received.Size))
	c.phases.WithLabelValues(stage, "queue").Observe(done.Queue.Seconds())
	c.phases.WithLabelValues(stage, "handler").Observe(done.Handler.Seconds())
	if done.Verdict == mats.Succeeded || done.Verdict == mats.Failed {
		c.phases.WithLabelValues(stage, "commit").Observe(done.Commit.Seconds())
	}
	if len(done.Sent) > 0 {
		size := 0
		for _, m := range done.Sent {
			size += m.Size
		}
		c.bytes.WithLabelValues(stage, "out").Add(float64(size))
		c.phases.WithLabelValues(stage, "publish").Observe(done.Publish.Seconds())
	}
	for _, m := range done.Measurements {
		if name := c.names.label(stage, m.Name); m.Timed {
			c.timings.WithLabelValues(stage, name).Observe(m.Value)
		} else {
			c.figures.WithLabelValues(stage, name).Observe(m.Value)
		}
	}
}

const (
	maxValues = 500
	maxLength = 200
	// other stands for the values past those limits.
	other = "other"
)

// bounded limits a label whose values come from application code.
type bounded struct {
	mu   sync.Mutex
	seen map[[2]string]bool
}

// label returns value, if there is room for it. It counts once for each owner.
func (b *bounded) label(owner, value string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := [2]string{owner, value}
	if b.seen[key] {
		return value
	}
	if len(b.seen) == maxValues || len(value) > maxLength || !utf8.ValidString(value) {
		return other
	}
	if b.seen == nil {
		b.seen = map[[2]string]bool{}
	}
	b.seen[key] = true
	return value
}
