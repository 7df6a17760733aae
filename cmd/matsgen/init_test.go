package main

import (
	"bytes"
	"database/sql"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
)

func TestScaffoldIsReadyToDeploy(t *testing.T) {
	if testing.Short() {
		t.Skip("builds four programs and two tests, and starts RabbitMQ, NATS and PostgreSQL")
	}
	t.Parallel()
	broker, server := testserver.OwnRabbit(t), testserver.OwnPostgres(t)
	module := shell{dir: t.TempDir(), env: []string{"GOFLAGS=-buildvcs=false", "GOWORK=off", "GOPROXY=off", "GORACE=atexit_sleep_ms=0"}}
	must(t, writeModule(module.dir, "example.com/m"))
	build := func(t *testing.T, pkg string) string {
		program := filepath.Join(module.dir, filepath.Base(pkg)+".exe")
		module.run(t, "go", "build", "-ldflags=-s -w", "-o", program, pkg)
		return program
	}
	matsctl := build(t, modulePath+"/cmd/matsctl")

	scaffold := func(t *testing.T, store string, servers ...string) scaffolded {
		module.run(t, "matsgen", "init", "-store", store, "-service", "Greeter", store)
		return scaffolded{program: build(t, "./"+store), matsctl: matsctl, settings: append([]string{
			"MATS_AMQP=", "MATS_NATS=", "MATS_PREFIX=" + store + ".", "HTTP_ADDR=127.0.0.1:0",
		}, servers...)}
	}

	t.Run("sqlite on NATS", func(t *testing.T) {
		cmd, _ := scaffold(t, "sqlite", "MATS_NATS="+testserver.OwnNATS(t).URL(), "DATABASE_FILE="+filepath.Join(t.TempDir(), "greeter.db")).serve(t)
		must(t, cmd.Process.Signal(syscall.SIGTERM))
		must(t, cmd.Wait())
	})
	for _, store := range []string{"postgres", "pgx"} {
		t.Run(store, func(t *testing.T) {
			url, err := server.NewDatabase(t.Context())
			must(t, err)
			s := scaffold(t, store, "MATS_AMQP="+broker.URL(), "DATABASE_URL="+url+"\n")
			s.db, err = sql.Open("pgx", url)
			must(t, err)
			defer s.db.Close()

			t.Run("passes its tests, which leave nothing behind", func(t *testing.T) {
				tester := shell{dir: module.dir, env: append([]string{"TEST_DATABASE_URL=" + url}, module.env...)}
				if out := tester.run(t, "go", "test", "-v", "./"+store); strings.Count(out, "--- PASS") != 2 {
					t.Errorf("want two tests to pass:\n%s", out)
				}
				if n := s.number(t, "SELECT count(*) FROM pg_tables WHERE schemaname NOT IN ('pg_catalog', 'information_schema')"); n > 0 {
					t.Errorf("%d tables are left", n)
				}
			})
			t.Run("refuses bad settings", func(t *testing.T) { s.refusesBadSettings(t, server.Addr()) })
			t.Run("serves, and stops gracefully", s.finishesItsStageOnSIGTERM)
		})
	}
}

// scaffolded is a service as init wrote it, with settings that work.
type scaffolded struct {
	program, matsctl string
	settings         []string
	db               *sql.DB
}

func (s scaffolded) command(t *testing.T, overrides ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), s.program)
	cmd.Env = append(append(cmd.Environ(), s.settings...), overrides...)
	return cmd
}

func (s scaffolded) number(t *testing.T, query string) (n int) {
	t.Helper()
	must(t, s.db.QueryRowContext(t.Context(), query).Scan(&n))
	return n
}

func (s scaffolded) refusesBadSettings(t *testing.T, server string) {
	host, port, err := net.SplitHostPort(server)
	must(t, err)
	for setting, want := range map[string]string{
		"MATS_AMQP=":                                                     "no broker: set MATS_AMQP",
		"MATS_NATS=nats://me:s3cret@HOST":                                "two brokers",
		"MATS_AMQP=amqp://me:s3cret/s3cret@HOST":                         "rabbitmq: malformed URL",
		"DATABASE_URL= ":                                                 "DATABASE_URL is not set",
		"DATABASE_URL=postgres://me:s3cret@s3cret@HOST/db":               "DATABASE_URL: malformed URL",
		"DATABASE_URL=postgres://me:12/s3cret@HOST/db":                   "DATABASE_URL: malformed URL",
		`DATABASE_URL="postgres://me:s3cret@HOST/db?sslmode=disable"`:    "DATABASE_URL: malformed URL",
		"DATABASE_URL=postgres://me:s3cret%s3cret@HOST/db":               "DATABASE_URL: ",
		"DATABASE_URL=postgres://HOST/db?password=s3cret&sslmode=please": "DATABASE_URL: ",
		"DATABASE_URL=postgres://nobody:s3cret@HOST/db":                  "DATABASE_URL: failed to connect",
		"HTTP_ADDR=8080":                                                 "HTTP_ADDR: listen tcp: address 8080: missing port",
		"MATS_PREFIX=a b":                                                "Prefix",
	} {
		out, err := s.command(t, strings.Replace(setting, "HOST", server, 1), "PGHOST="+host, "PGPORT="+port).CombinedOutput()
		if err == nil || !bytes.Contains(out, []byte(want)) || bytes.Contains(out, []byte("s3cret")) {
			t.Errorf("with %s, got %v and %q; want an error with %q and no password", setting, err, out, want)
		}
	}
}

// serve starts the service, and has it greet Ada once.
func (s scaffolded) serve(t *testing.T) (cmd *exec.Cmd, awaitReadiness func(status int)) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	defer log.Close()
	logged := func() []byte {
		text, err := os.ReadFile(log.Name())
		must(t, err)
		return text
	}
	cmd = s.command(t)
	cmd.Stderr = log
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it was killed, or has been waited for
	t.Cleanup(func() { t.Logf("%s", logged()) })

	var address []byte
	testserver.Eventually(t, "it logs its address", func() bool {
		address = regexp.MustCompile(`127\.0\.0\.1:\d+`).Find(logged())
		return address != nil
	})
	get := func(path string) (status int, body string) {
		response, err := http.Get("http://" + string(address) + path)
		must(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		must(t, err)
		return response.StatusCode, string(text)
	}
	awaitReadiness = func(want int) {
		testserver.Eventually(t, "/ready says "+http.StatusText(want), func() bool {
			status, _ := get("/ready")
			return status == want
		})
	}
	awaitReadiness(http.StatusOK)

	if out := s.greetAda(t); !strings.Contains(out, "Hello, Ada! This is visit 1.") {
		t.Errorf("got the reply %s", out)
	}
	testserver.Eventually(t, "the metrics count the run", func() bool {
		_, body := get("/metrics")
		return regexp.MustCompile(`(?m)^mats_stage_runs_total\{.*stage="Greeter.count".*\} 1$`).MatchString(body)
	})
	return cmd, awaitReadiness
}

func (s scaffolded) greetAda(t *testing.T, flags ...string) string {
	t.Helper()
	return shell{env: s.settings}.run(t, s.matsctl, slices.Concat([]string{"call"}, flags, []string{"Greeter.greet", `{"name": "Ada"}`})...)
}

func (s scaffolded) finishesItsStageOnSIGTERM(t *testing.T) {
	cmd, awaitReadiness := s.serve(t)

	// A lock on the guest's row keeps a stage running until the service has begun to stop.
	tx, err := s.db.BeginTx(t.Context(), nil)
	must(t, err)
	_, err = tx.ExecContext(t.Context(), "SELECT FROM visits FOR UPDATE")
	must(t, err)
	s.greetAda(t, "-send")
	testserver.Eventually(t, "the stage waits for the lock", func() bool {
		return s.number(t, "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE 'INSERT INTO visits%'") > 0
	})
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	awaitReadiness(http.StatusServiceUnavailable)
	must(t, tx.Rollback())
	must(t, cmd.Wait())
	if visits := s.number(t, "SELECT count FROM visits WHERE name = 'Ada'"); visits != 2 {
		t.Errorf("got %d visits, want 2 with that of the stage that was running", visits)
	}
}
