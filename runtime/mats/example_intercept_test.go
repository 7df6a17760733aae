package mats_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"

	"github.com/matsgen/matsgen/examples/orders/paymentapi"
	"github.com/matsgen/matsgen/runtime/inspect"
	"github.com/matsgen/matsgen/runtime/logs"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/metrics"
	"github.com/matsgen/matsgen/runtime/tracing"
)

func ExampleInterceptor() {
	ctx := context.Background()
	node, _, cleanUp := exampleNode()
	defer cleanUp()

	const Tenant = mats.Property[string]("tenant")
	node.Intercept(mats.Interceptor{
		Receive: func(ctx context.Context, m *mats.Message) (context.Context, error) {
			if _, set, _ := Tenant.Get(m); !set {
				return ctx, &mats.Failure{Code: "no-tenant"}
			}
			return ctx, nil
		},
	})

	paymentapi.HostCharge(node, func(_ context.Context, s *mats.Stage, r paymentapi.ChargeRequest) (paymentapi.Charge, error) {
		defer s.Time("charge")()
		s.Measure("cents", float64(r.Cents))
		return paymentapi.Charge{Cents: r.Cents}, nil
	})
	if err := node.Start(ctx); err != nil {
		fmt.Println(err)
		return
	}
	charge := paymentapi.NewPaymentClient(node).Charge
	fmt.Println(charge.Call(ctx, paymentapi.ChargeRequest{Cents: 950}))
	fmt.Println(charge.Call(ctx, paymentapi.ChargeRequest{Cents: 950}, Tenant.With("north")))
	// Output:
	// {0} no-tenant
	// {950} <nil>
}

func observe(node *mats.Node, admin *http.ServeMux, registry *prometheus.Registry) error {
	tracing.Install(node, otel.GetTracerProvider())
	logs.Install(node)
	admin.Handle("GET /mats", inspect.New(node))
	admin.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	return metrics.Install(node, registry)
}

// The add-ons are interceptors, and see all of a node's work if installed before it starts.
func ExampleNode_Intercept() {
	ctx, admin := context.Background(), http.NewServeMux()
	logger := slog.New(logs.NewHandler(slog.NewJSONHandler(os.Stderr, nil)))
	node, err := mats.New(mats.Config{App: "payment", Broker: memory.New(), Logger: logger})
	if err == nil {
		err = errors.Join(observe(node, admin, prometheus.NewRegistry()), node.Start(ctx))
	}
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, path := range []string{"/mats", "/metrics"} {
		response := httptest.NewRecorder()
		admin.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Println(path, response.Code)
	}
	fmt.Println(node.Stop(ctx))
	// Output:
	// /mats 200
	// /metrics 200
	// <nil>
}
