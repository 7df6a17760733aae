package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	parked       = prometheus.NewDesc("mats_parked_flows", "Flows that wait in the database, which replicas share, to go on at a stage. It stops at 100,000.", []string{"stage"}, nil)
	oldestParked = prometheus.NewDesc("mats_parked_oldest_seconds", "How long the oldest of them has waited.", []string{"stage"}, nil)
)

// collectParked gives nothing after an error, which would fail the whole scrape.
func (c *collector) collectParked(ctx context.Context, metrics chan<- prometheus.Metric) {
	stages, _ := c.node.Parked(ctx)
	for _, s := range stages {
		metrics <- prometheus.MustNewConstMetric(parked, prometheus.GaugeValue, float64(s.Flows), s.Stage)
		metrics <- prometheus.MustNewConstMetric(oldestParked, prometheus.GaugeValue, s.Oldest.Seconds(), s.Stage)
	}
}
