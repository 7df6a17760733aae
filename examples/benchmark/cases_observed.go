package main

// The case here measures what watching a fabric costs.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/logs"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/metrics"
	"github.com/matsgen/matsgen/runtime/rabbit"
	"github.com/matsgen/matsgen/runtime/tracing"
)

// observedCase takes turns between three fabrics: a plain one; one with JSON logs
// to a file, metrics that are scraped every second and the live graph; and one
// that also records every span.
func observedCase(variant string) caseFunc {
	return func(ctx context.Context, e *env) (string, error) {
		log, err := os.CreateTemp("", "benchmark-log")
		if err != nil {
			return "", err
		}
		defer os.Remove(log.Name())
		defer log.Close()
		e.logger = slog.New(logs.NewHandler(slog.NewJSONHandler(log, nil)))
		registry := prometheus.NewRegistry()
		observe := func(node *mats.Node) error {
			logs.Install(node)
			return metrics.Install(node, registry)
		}
		provider := sdk.NewTracerProvider(sdk.WithBatcher(tracetest.NewNoopExporter()))
		trace := func(node *mats.Node) error {
			tracing.Install(node, provider)
			return observe(node)
		}

		var fabrics []flow
		var watchers []*admin.Watcher
		for _, install := range []func(*mats.Node) error{nil, observe, trace} {
			fabric, err := e.deployRivals(ctx, deployment{options: batching(tunedForRabbit[variant][batchSize]), install: install})
			if err != nil {
				return "", err
			}
			if fabrics = append(fabrics, fabric...); install != nil {
				operator, err := admin.Connect(ctx, admin.Config{Broker: rabbit.New(e.Rabbit), Prefix: e.Run + "."})
				if err != nil {
					return "", err
				}
				watchers = append(watchers, operator.Watch(ctx, 0))
			}
		}
		go func() {
			for range time.Tick(time.Second) {
				if _, err := registry.Gather(); err != nil {
					e.fail(err)
				}
			}
		}()

		shares, err := e.takeTurns(ctx, fabrics, tunedForRabbit[variant][inFlight])
		if err != nil {
			return "", err
		}
		if slices.ContainsFunc(watchers, func(w *admin.Watcher) bool { return len(w.Graph().Edges) == 0 }) {
			return "", errors.New("the live graph saw no traffic")
		}
		return fmt.Sprintf("%s of the plain rate with logs, metrics and the graph; %s with traces too", shares[1], shares[2]), e.check(ctx)
	}
}
