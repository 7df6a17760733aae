package main

import (
	"encoding/xml"
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

func TestMain(m *testing.M) {
	serveIfChild()
	testserver.Main(m)
}

func TestEveryVariantCompletesFlows(t *testing.T) {
	l, err := startLab(t.Context(), options{window: 100 * time.Millisecond})
	testserver.Require(t, err)
	defer l.close()

	t.Run("variant", func(t *testing.T) {
		for name, best := range tunedForRabbit {
			t.Run(name, func(t *testing.T) { completeFlows(t, l, name, best) })
		}
	})

	testserver.Require(t, l.clear(t.Context()))
	queues, err := l.broker.(rabbitServer).Ctl(t.Context(), "list_queues", "--silent", "name")
	testserver.Require(t, err)
	var databases []string
	testserver.Require(t, l.admin.SelectContext(t.Context(), &databases, `SELECT datname FROM pg_database WHERE NOT datistemplate`))
	if strings.TrimSpace(queues) != "" || len(databases) != 1 {
		t.Errorf("left behind queues %q and databases %q", queues, databases)
	}
}

func TestVariantsCompleteFlowsOnNATS(t *testing.T) {
	// Debian's server is too old to flush every write.
	l, err := startLab(t.Context(), options{nats: true, defaultSync: true, window: 50 * time.Millisecond})
	testserver.Require(t, err)
	defer l.close()

	t.Run("variant", func(t *testing.T) {
		for name, best := range tunedForNATS {
			t.Run(name, func(t *testing.T) { completeFlows(t, l, name, best) })
		}
		other := maps.Clone(tunedForNATS["watermill"])
		other[pull] = 1 - other[pull]
		t.Run("watermill's other adapter", func(t *testing.T) { completeFlows(t, l, "watermill", other) })
	})

	testserver.Require(t, l.clear(t.Context()))
	var left struct{ Streams int }
	testserver.Require(t, l.broker.(natsServer).Monitor(t.Context(), "/jsz", &left))
	if left.Streams != 0 {
		t.Errorf("left behind %d streams", left.Streams)
	}
}

// completeFlows runs a variant under a light load, beside the other subtests.
func completeFlows(t *testing.T, l *lab, variant string, s settings) {
	t.Parallel()
	few := maps.Clone(s)
	few[inFlight], few[handlers] = 4, 2
	// The child fails unless each flow took each step once.
	r, err := l.spawn(t.Context(), job{Variant: variant, Settings: few, Solo: true})
	if err != nil || r.Loaded.P50 == 0 || r.Solo.P50 == 0 {
		t.Errorf("got %+v, %v; want finished flows", r, err)
	}
}

func TestKeyedAndPlainCasesComplete(t *testing.T) {
	l, err := startLab(t.Context(), options{window: 50 * time.Millisecond})
	testserver.Require(t, err)
	defer l.close()
	chosen, err := matchCases("keyed|plain-(call|events)$")
	testserver.Require(t, err)
	for _, c := range chosen {
		// The child fails unless each flow took its step once, and each lookup found its flow.
		r, err := l.spawn(t.Context(), job{Case: c.name, Shrink: 50})
		if err != nil {
			t.Error(err)
		}
		t.Log(r.Text)
	}
}

func TestCheckRows(t *testing.T) {
	const (
		remove = `DELETE FROM effects WHERE flow = 2 AND step = 5;`
		double = `INSERT INTO effects VALUES (1, 3, '');`
	)
	for name, test := range map[string]struct{ damage, want string }{
		"intact":              {`SELECT 1`, ""},
		"missing":             {remove, "step 5 of flow 2 wrote 0 rows"},
		"doubled":             {double, "step 3 of flow 1 wrote 2 rows"},
		"missing and doubled": {remove + double, "step 3 of flow 1 wrote 2 rows"},
		"stray":               {`INSERT INTO effects VALUES (3, 0, '')`, "1 rows belong to no flow"},
	} {
		t.Run(name, func(t *testing.T) {
			store, err := sqlite.Open(filepath.Join(t.TempDir(), "effects.db"))
			testserver.Require(t, err)
			defer store.Close()
			db := store.DB()
			db.MustExec(createEffects)
			for step := range orderSteps {
				db.MustExec(`INSERT INTO effects VALUES (1, $1, ''), (2, $1, '')`, step)
			}
			db.MustExec(test.damage)
			var got string
			if err := checkRows(t.Context(), []*sqlx.DB{db}, 2, orderSteps); err != nil {
				got = err.Error()
			}
			if got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestReportUsesMediansAndTheBestPeer(t *testing.T) {
	rates := map[string]float64{"default": 600, "batch": 1500, "watermill": 200, "watermill-sql": 100, "dbos": 300, "bare": 500, "no-sql": 1800, "broker": 2000,
		"local": 800, "typical": 450, "watermill-typical": 300, "dbos-typical": 150, "watermill-queue": 150}
	var standings []standing
	for _, v := range variants {
		typical := result{Loaded: sample{Flows: rates[v.name]}, Solo: sample{P50: time.Duration(rates[v.name])}}
		high := result{Loaded: sample{Flows: 9000}, Solo: sample{P50: time.Second}}
		standings = append(standings, standing{v, []result{high, {}, typical}})
	}
	var out strings.Builder
	printRatios(&out, standings)
	if want := "no-sql/broker=0.90\ndefault/watermill-queue=4.00 batch/watermill-queue=10.00\ntypical=1.50 typical-once=3.00\ndefault=3.00 once=2.00 local=4.00 batch=7.50 latency=3.00 local-latency=4.00\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
	if err := xml.Unmarshal(chart(standings, "R&D <machine>"), new(struct{})); err != nil {
		t.Errorf("the chart is not XML: %v", err)
	}
}

func TestClimbFindsThePeak(t *testing.T) {
	best, _, err := climb(settings{handlers: 2, pool: 32}, time.Now().Add(time.Hour), func(s settings) (float64, error) {
		nearness := func(a, b int) float64 { return float64(min(a, b)) / float64(max(a, b)) }
		return nearness(s[handlers], 16) * nearness(s[pool], 4), nil
	})
	if want := (settings{handlers: 16, pool: 4}); err != nil || !maps.Equal(best, want) {
		t.Errorf("got %v, %v; want %v", best, err, want)
	}
}

func TestSampleOrderSize(t *testing.T) {
	for _, size := range []int{100, bodySize, 64 << 10} {
		if got := jsonSize(sampleOrder(size)); got < size-50 || got > size+50 {
			t.Errorf("asked for %d bytes, got %d", size, got)
		}
	}
}
