package metrics_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/matstest"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/metrics"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var nodeLabels = regexp.MustCompile(`app="\w+",?|,?prefix="[\w.]+"`)

// scrape leaves out the labels that all series have.
func scrape(registry *prometheus.Registry) string {
	response := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	return strings.NewReplacer("{,", "{", "{}", "").Replace(nodeLabels.ReplaceAllString(response.Body.String(), ""))
}

func awaitSeries(t *testing.T, registry *prometheus.Registry, series ...string) {
	t.Helper()
	for _, want := range series {
		testserver.Eventually(t, "there is "+want, func() bool { return strings.Contains(scrape(registry), "\n"+want+"\n") })
	}
}

func shop(t *testing.T) (*matstest.Fabric, mats.Endpoint[string, string], *prometheus.Registry) {
	f, registry := matstest.New(t), prometheus.NewPedanticRegistry()
	node := f.Node("shop")
	check(t, metrics.Install(node, registry))
	codegen.HostFunc(node, "Shop.price", func(_ context.Context, s *mats.Stage, text string) (string, error) {
		defer s.Time("lookup")()
		s.Measure(text, 2)
		switch text {
		case "bad":
			return "", errors.New(text)
		case "failure":
			return "", &mats.Failure{Code: text}
		}
		return text, nil
	}, []mats.HostOption{mats.Retry(mats.RetryPolicy{Attempts: 1})})
	f.Start()
	return f, codegen.NewEndpoint[string, string](node, "Shop.price"), registry
}

func TestCountsAndTimesStagesAndInitiations(t *testing.T) {
	f, price, registry := shop(t)
	awaitSeries(t, registry, `mats_dead_letters_total{stage="Shop.price"} 0`)
	_, err := price.Call(t.Context(), "items")
	check(t, errors.Join(err, price.Send(t.Context(), "bad")))
	awaitSeries(t, registry,
		`mats_stage_runs_total{stage="Shop.price",verdict="succeeded"} 1`,
		`mats_stage_runs_total{stage="Shop.price",verdict="dead-lettered"} 1`,
		`mats_stage_duration_seconds_count{phase="handler",stage="Shop.price"} 2`,
		`mats_stage_duration_seconds_count{phase="publish",stage="Shop.price"} 1`,
		`mats_initiations_total{kind="call",to="Shop.price",verdict="succeeded"} 1`,
		`mats_measured_sum{name="items",stage="Shop.price"} 2`,
		`mats_timed_seconds_count{name="lookup",stage="Shop.price"} 2`,
		`mats_stage_concurrency{stage="Shop.price"} 8`,
		`mats_healthy 1`)
	check(t, price.Send(t.Context(), "failure"))
	awaitSeries(t, registry, `mats_dead_letters_total{stage="Shop.price"} 2`)
	f.DeadLetters()

	if problems, err := testutil.GatherAndLint(registry); err != nil || len(problems) > 0 {
		t.Errorf("lint found %v, %v", problems, err)
	}
	rules, err := os.ReadFile("alerts.yml")
	check(t, err)
	for _, name := range regexp.MustCompile(`mats_\w+`).FindAllString(string(rules), -1) {
		testserver.Eventually(t, "the alerts' "+name+" is exported", func() bool { return strings.Contains(scrape(registry), "\n"+name) })
	}
	check(t, metrics.Install(f.Node("another"), registry))
}

func TestNamesFromTheApplicationAreBounded(t *testing.T) {
	_, price, registry := shop(t)
	for i := range 510 {
		_, err := price.Call(t.Context(), strconv.Itoa(i))
		check(t, err)
	}
	awaitSeries(t, registry, `mats_stage_runs_total{stage="Shop.price",verdict="succeeded"} 510`)
	if series := testutil.CollectAndCount(registry, "mats_measured"); series > 501 || !strings.Contains(scrape(registry), `name="other"`) {
		t.Errorf("there are %d series", series)
	}
}

// deafBroker takes no message.
type deafBroker struct {
	driver.Broker
	driver.Conn
}

func (b *deafBroker) Connect(ctx context.Context, client driver.Client) (_ driver.Conn, err error) {
	b.Conn, err = b.Broker.Connect(ctx, client)
	return b, err
}

func (*deafBroker) Publish(_ context.Context, _ driver.Message, done func(error)) {
	done(errors.New("not listening"))
}

func TestTellsOfTheOldestUnsentMessageButNotOfTimers(t *testing.T) {
	store, err := sqlite.Open(t.TempDir() + "/shop.db")
	check(t, err)
	defer store.Close()
	node, err := mats.New(mats.Config{App: "shop", Broker: &deafBroker{Broker: memory.New()}, Store: store})
	check(t, err)
	registry := prometheus.NewPedanticRegistry()
	check(t, errors.Join(metrics.Install(node, registry), node.Start(t.Context())))
	defer func() { check(t, node.Stop(t.Context())) }()
	later := codegen.NewTerminator[string](node, "Shop.later")
	check(t, later.Send(t.Context(), "", mats.After(time.Hour)))
	awaitSeries(t, registry, "mats_outbox_unsent_messages 0", "mats_outbox_oldest_unsent_seconds 0")

	// The sweeper postpones it each time, by 2 seconds at first.
	check(t, later.Send(t.Context(), "", mats.After(time.Millisecond)))
	testserver.Eventually(t, "it is 2 seconds overdue", func() bool {
		unsent, err := node.Unsent(t.Context())
		return err == nil && unsent.Oldest >= 2*time.Second
	})
	awaitSeries(t, registry, "mats_outbox_unsent_messages 1")
	if strings.Contains(scrape(registry), "mats_outbox_oldest_unsent_seconds 0\n") {
		t.Error("its age is not exported")
	}
}
