package metrics_test

import (
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/metrics"
)

func TestCountsStuckDestinationsAndNamesOnlySome(t *testing.T) {
	const stuck = 50
	broker, registry := memory.New(), prometheus.NewPedanticRegistry()
	var logs strings.Builder
	node, err := mats.New(mats.Config{App: "shop", Broker: broker, Prefix: "shop.", Logger: slog.New(slog.NewTextHandler(&logs, nil))})
	check(t, err)
	other, err := broker.Connect(t.Context(), driver.Client{Prefix: "shop."})
	check(t, errors.Join(err, metrics.Install(node, registry), node.Start(t.Context())))
	for i := range stuck {
		name := "Shop.taken" + strconv.Itoa(i)
		check(t, other.Declare(t.Context(), []driver.Queue{{Name: name, Kind: driver.Private}}, nil))
		if err := codegen.NewTerminator[string](node, name).Send(t.Context(), ""); !errors.Is(err, driver.ErrRefused) {
			t.Fatalf("got %v, want a refusal", err)
		}
	}
	awaitSeries(t, registry, "mats_healthy 1", "mats_stuck_destinations 50", `mats_destination_stuck{to="Shop.taken0"} 1`)
	series := testutil.CollectAndCount(registry, "mats_destination_stuck")
	check(t, errors.Join(node.Stop(t.Context()), other.Close(t.Context())))
	if lines := strings.Count(logs.String(), "destination is stuck"); series != 20 || lines == 0 || lines >= stuck {
		t.Errorf("there are %d series and %d lines in the log", series, lines)
	}
}
