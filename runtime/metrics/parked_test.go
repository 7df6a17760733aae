package metrics_test

import (
	"context"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/matstest"
	"github.com/matsgen/matsgen/runtime/metrics"
)

func TestParkedFlowsAndRefusalsAreCounted(t *testing.T) {
	type stages struct{}
	type flow = struct {
		*mats.Stage
		State string
	}
	f, registry := matstest.New(t), prometheus.NewPedanticRegistry()
	node, key := f.Node("shop"), codegen.KeyOf(func(customer string) string { return customer }).Unique()
	check(t, metrics.Install(node, registry))
	codegen.HostStages(node, "Shop.join", stages{}, codegen.Keyed(nil, key),
		codegen.StartStep(func(_ stages, _ context.Context, f *flow, customer string) (mats.Outcome, error) {
			return codegen.AwaitOutcome(f.Stage, "Paid", customer)
		}),
		codegen.AwaitStep("Paid", func(_ stages, _ context.Context, f *flow, _ string) (mats.Outcome, error) {
			return codegen.EndOutcome(f.Stage)
		}))
	f.Start()
	join := codegen.NewEndpoint[string, string](node, "Shop.join", key)
	for _, customer := range []string{"a", "b", "a"} {
		check(t, join.Send(t.Context(), customer))
	}
	awaitSeries(t, registry, `mats_parked_flows{stage="Shop.join:Paid"} 2`, `mats_parked_flows{stage="Shop.join"} 0`, "mats_busy_refusals_total 1")
	check(t, codegen.Resume(t.Context(), node, "Shop.join", "Paid", "c", "early", []mats.SendOption{mats.Hold(time.Second)}))
	f.Advance(time.Minute)
	awaitSeries(t, registry, `mats_parked_oldest_seconds{stage="Shop.join:Paid"} 60`, "mats_unclaimed_resumes_total 1")
}
