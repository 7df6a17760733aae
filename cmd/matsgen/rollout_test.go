package main

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
)

// firstRelease is the commit whose nodes must run beside today's.
const firstRelease = "8d307efdea2d9ce4f5c16a10d25a65c09e3930b2"

// handovers are what one step of testdata/rollout leaves for another to take up.
var handovers = []struct{ what, from, to string }{
	{"a send", "sent", "started"},
	{"a call", "started", "reserved"},
	{"a reply", "reserved", "replied"},
	{"a gather's request", "replied", "quoted"},
	{"a gather's wait", "replied", "gathered"},
	{"a gather's replies", "quoted", "gathered"},
	{"a timeout", "gathered", "timeout"},
	{"an event, and the key that it resumes", "timeout", "heard"},
	{"an await", "timeout", "resumed"},
	{"a resume", "heard", "resumed"},
	{"a timer", "resumed", "failed"},
	{"a retry", "failed", "finished"},
}

// stepsPerFlow counts the two quotes apart.
const stepsPerFlow = 12

func TestReleasedNodeRunsBesideNewOne(t *testing.T) {
	if testing.Short() {
		t.Skip("builds three programs, and starts RabbitMQ and PostgreSQL")
	}
	t.Parallel()
	released, today := buildRollouts(t)
	d := &deployment{broker: testserver.OwnRabbit(t).URL(), database: testserver.OwnPostgres(t).URL(), prefix: "rollout."}
	var err error
	d.db, err = sql.Open("pgx", d.database)
	must(t, err)
	defer d.db.Close()
	_, err = d.db.ExecContext(t.Context(), "CREATE TABLE steps (step text, version int, order_id bigint, serial bigint)")
	must(t, err)
	tables := func() (n int) {
		must(t, d.db.QueryRowContext(t.Context(), "SELECT count(*) FROM pg_tables WHERE tablename LIKE 'mats%'").Scan(&n))
		return n
	}

	orders := 0
	place := func(replicas ...replica) {
		for _, r := range replicas {
			r.place(t, 1+orders)
			orders += wave
		}
	}
	// The broker chooses who runs a stage, so it takes some orders to see every handover.
	crossBothWays := func(replicas ...replica) {
		for first := 1 + orders; ; {
			place(replicas...)
			d.awaitFinished(t, orders)
			missing := d.missingHandover(t, first)
			if missing == "" {
				return
			}
			if orders-first > 100*wave {
				t.Fatalf("in %d orders, never saw %s", orders-first, missing)
			}
		}
	}

	old := d.start(t, released, "1")
	before := tables()
	place(old)
	fresh := d.start(t, today, "2")
	if tables() <= before {
		t.Fatal("the new node has not migrated the tables")
	}
	crossBothWays(old, fresh)

	place(old, fresh)
	old.stop(t)
	old = d.start(t, released, "1")
	crossBothWays(old, fresh)

	testserver.Eventually(t, "each version has run a tick", func() bool {
		return d.count(t, "step = 'ticked' AND version = 1") > 0 && d.count(t, "step = 'ticked' AND version = 2") > 0
	})
	old.stop(t)
	fresh.stop(t)
	const repeated = "(step, order_id, serial) IN (SELECT step, order_id, serial FROM steps GROUP BY 1, 2, 3 HAVING count(*) > 1)"
	if steps, repeats := d.count(t, "step <> 'ticked'"), d.count(t, repeated); steps != orders*stepsPerFlow || repeats > 0 {
		t.Errorf("%d orders took %d steps, want %d each; %d steps or ticks are repeats", orders, steps, stepsPerFlow, repeats)
	}
	for _, endpoint := range []string{"place", "reserve", "quote", "approver", "tick"} {
		if n := d.inspect(t, "Shop."+endpoint+"~dead").Messages; n > 0 {
			t.Errorf("Shop.%s has %d dead letters", endpoint, n)
		}
	}
}

// awaitFinished also returns if too many have, which the count of steps then shows.
func (d *deployment) awaitFinished(t *testing.T, orders int) {
	t.Helper()
	testserver.Eventually(t, fmt.Sprint(orders, " orders have finished"), func() bool { return d.count(t, "step = 'finished'") >= orders })
}

// missingHandover names one that no order from first on has made from one version to the other.
func (d *deployment) missingHandover(t *testing.T, first int) string {
	t.Helper()
	for _, h := range handovers {
		for from, to := range map[int]int{1: 2, 2: 1} {
			if d.count(t, fmt.Sprintf("order_id >= %d AND step = '%s' AND version = %d AND "+
				"order_id IN (SELECT order_id FROM steps WHERE step = '%s' AND version = %d)", first, h.from, from, h.to, to)) == 0 {
				return fmt.Sprintf("%s go from version %d to %d", h.what, from, to)
			}
		}
	}
	return ""
}

// buildRollouts builds testdata/rollout with the generator and the runtime of
// the first release, and with today's.
func buildRollouts(t *testing.T) (released, today string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), "git", "-C", checkout, "cat-file", "-e", firstRelease).CombinedOutput(); err != nil {
		t.Skipf("needs commit %.7s, which a shallow clone or a downloaded module lacks: %v %s", firstRelease, err, out)
	}
	env := []string{"GOFLAGS=-buildvcs=false", "GOWORK=off", "GORACE=atexit_sleep_ms=0"}
	build := func(dir string, generate ...string) (program string) {
		must(t, os.CopyFS(dir, os.DirFS("testdata/rollout")))
		in := shell{dir: dir, env: env}
		in.run(t, generate[0], generate[1:]...)
		in.run(t, "go", "build", "-ldflags=-s -w", "-o", "shop.exe")
		return filepath.Join(dir, "shop.exe")
	}

	release := shell{dir: t.TempDir()}
	shell{dir: checkout}.run(t, "git", "archive", "-o", filepath.Join(release.dir, "release.tar"), firstRelease)
	release.run(t, "tar", "-xf", "release.tar")
	module := t.TempDir()
	must(t, writeModule(module, "example.com/shop"))
	return build(filepath.Join(release.dir, "shop"), "go", "run", "../cmd/matsgen"), build(module, "matsgen")
}
