package testserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"
)

// shared is a server that the first test to need it starts.
type shared[S interface{ Close() }] struct {
	once    sync.Once
	server  S
	err     error
	started bool
}

var (
	sharedRabbit   shared[*RabbitServer]
	sharedManaged  shared[*RabbitServer]
	sharedPostgres shared[*PostgresServer]
)

func (s *shared[S]) get(t testing.TB, start func(context.Context) (S, error)) S {
	t.Helper()
	s.once.Do(func() {
		s.server, s.err = start(context.WithoutCancel(t.Context()))
		s.started = s.err == nil
	})
	Require(t, s.err)
	return s.server
}

func (s *shared[S]) close() {
	if s.started {
		s.server.Close()
	}
}

// Main runs the tests, stops the shared servers and exits:
//
//	func TestMain(m *testing.M) { testserver.Main(m) }
func Main(m *testing.M) {
	code := m.Run()
	sharedRabbit.close()
	sharedManaged.close()
	sharedPostgres.close()
	sharedMySQL.close()
	sharedNATS.close()
	os.Exit(code)
}

// Rabbit returns the broker that this test binary shares. Tests keep apart by
// queue prefix, and must not kill or reconfigure it.
func Rabbit(t testing.TB) *RabbitServer {
	t.Helper()
	return sharedRabbit.get(t, func(ctx context.Context) (*RabbitServer, error) { return StartRabbit(ctx) })
}

// ManagedRabbit is like Rabbit, for another shared broker that has the management
// plugin, with figures about a second old. A test binary saves a start by using
// only one of the two.
func ManagedRabbit(t testing.TB) *RabbitServer {
	t.Helper()
	return sharedManaged.get(t, func(ctx context.Context) (*RabbitServer, error) {
		return StartRabbit(ctx, RabbitManagement(), freshFigures)
	})
}

// Postgres returns the URL of a fresh database on the server that this test
// binary shares.
func Postgres(t testing.TB) string {
	t.Helper()
	url, err := sharedPostgres.get(t, StartPostgres).NewDatabase(t.Context())
	Require(t, err)
	return url
}

// OwnRabbit starts a broker for this test alone, to kill or reconfigure.
func OwnRabbit(t testing.TB, options ...RabbitOption) *RabbitServer {
	t.Helper()
	s, err := StartRabbit(t.Context(), options...)
	Require(t, err)
	t.Cleanup(s.Close)
	return s
}

// OwnPostgres starts a server for this test alone, to kill or reconfigure.
func OwnPostgres(t testing.TB) *PostgresServer {
	t.Helper()
	s, err := StartPostgres(t.Context())
	Require(t, err)
	t.Cleanup(s.Close)
	return s
}

// Eventually polls until condition holds, and fails the test after three minutes.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(3 * time.Minute)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for: %s", what)
		}
		time.Sleep(pause)
	}
}

// Require ends the test on an error: with a skip if a server is missing and
// may be, otherwise with a failure.
func Require(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrNotInstalled) && os.Getenv("MATSGEN_REQUIRE_SERVERS") != "1" {
		announce(err.Error())
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

var announced sync.Map

// announce reports a skip once. `go test ./...` hides all output of a package
// that passes, so the notice goes straight to the terminal if there is one.
func announce(reason string) {
	if _, again := announced.LoadOrStore(reason, true); again {
		return
	}
	out := os.Stderr
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		defer terminal.Close()
		out = terminal
	}
	fmt.Fprintf(out, "SKIPPING tests: %s; `make test` runs them all\n", reason)
}
