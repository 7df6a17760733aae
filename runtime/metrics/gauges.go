package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// outboxPatience lets a scrape finish while the database hangs.
const outboxPatience = 3 * time.Second

var (
	healthy     = prometheus.NewDesc("mats_healthy", "Whether the node is receiving, and its broker and database take its work.", nil, nil)
	concurrency = prometheus.NewDesc("mats_stage_concurrency", "Workers that a stage has.", []string{"stage"}, nil)
	busy        = prometheus.NewDesc("mats_stage_busy", "Workers that have a message.", []string{"stage"}, nil)
	paused      = prometheus.NewDesc("mats_stage_paused", "Whether a stage is paused.", []string{"stage"}, nil)
	late        = prometheus.NewDesc("mats_late_successes_total", "Successful replies that were dropped, since their callers had stopped waiting.", nil, nil)
	refused     = prometheus.NewDesc("mats_busy_refusals_total", "Requests that were refused, since their unique key had a live flow.", nil, nil)
	unclaimed   = prometheus.NewDesc("mats_unclaimed_resumes_total", "Held resumes that were dropped, since no flow awaited their key in time.", nil, nil)
	stuckCount  = prometheus.NewDesc("mats_stuck_destinations", "Queues and topics that do not take the node's messages.", nil, nil)
	stuck       = prometheus.NewDesc("mats_destination_stuck", "Present for each of the destinations that have been stuck longest.", []string{"to"}, nil)
	unsent      = prometheus.NewDesc("mats_outbox_unsent_messages", "Overdue rows in the outbox, which replicas share.", nil, nil)
	oldest      = prometheus.NewDesc("mats_outbox_oldest_unsent_seconds", "The least that the oldest row in the outbox is overdue by.", nil, nil)
)

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{healthy, stuckCount, stuck, concurrency, busy, paused, late, refused, unclaimed, unsent, oldest, parked, oldestParked} {
		descs <- desc
	}
	for _, vector := range c.vectors() {
		vector.Describe(descs)
	}
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	d := c.node.Describe()
	gauge(healthy, number(d.Trouble == ""))
	metrics <- prometheus.MustNewConstMetric(late, prometheus.CounterValue, float64(d.LateSuccesses))
	metrics <- prometheus.MustNewConstMetric(refused, prometheus.CounterValue, float64(d.BusyRefusals))
	metrics <- prometheus.MustNewConstMetric(unclaimed, prometheus.CounterValue, float64(d.Unclaimed))
	gauge(stuckCount, float64(d.StuckCount))
	labels := map[string]bool{} // several may count as one
	for _, destination := range d.Stuck {
		labels[c.destinations.label("", destination.Name)] = true
	}
	for to := range labels {
		gauge(stuck, 1, to)
	}
	for _, stage := range d.Stages {
		gauge(concurrency, float64(stage.Concurrency), stage.ID)
		gauge(busy, float64(stage.Busy), stage.ID)
		gauge(paused, number(stage.Paused), stage.ID)
		// An alert sees the first dead letter only as a rise from zero.
		c.dead.WithLabelValues(stage.ID)
	}
	ctx, cancel := context.WithTimeout(context.Background(), outboxPatience)
	defer cancel()
	// An error would fail the whole scrape, just when it is needed most.
	if outbox, err := c.node.Unsent(ctx); err == nil {
		gauge(unsent, float64(outbox.Messages))
		gauge(oldest, outbox.Oldest.Seconds())
	}
	c.collectParked(ctx, metrics)
	for _, vector := range c.vectors() {
		vector.Collect(metrics)
	}
}

func number(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}
