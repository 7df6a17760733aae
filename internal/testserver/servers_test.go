package testserver

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	amqp "github.com/rabbitmq/amqp091-go"
)

func TestMain(m *testing.M) { Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func channel(t *testing.T, s *RabbitServer) *amqp.Channel {
	t.Helper()
	conn, err := amqp.Dial(s.URL())
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	ch, err := conn.Channel()
	check(t, err)
	return ch
}

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	check(t, err)
	t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

// gone reports whether a sandbox's directory is removed and its ports are closed.
func gone(t *testing.T, box *sandbox) bool {
	for _, p := range box.ports {
		if p.listening(t.Context()) == nil {
			return false
		}
	}
	_, err := os.Stat(box.dir)
	return errors.Is(err, os.ErrNotExist)
}

func TestRabbitKeepsItsDataAcrossKill(t *testing.T) {
	t.Parallel()
	s := OwnRabbit(t, RabbitConfig("channel_max = 66", "channel_max = 77"))
	_, err := channel(t, s).QueueDeclare("kept", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	check(t, err)
	out, err := s.Ctl(t.Context(), "eval", "application:get_env(rabbit, channel_max).")
	check(t, err)
	if strings.TrimSpace(out) != "{ok,77}" {
		t.Errorf("channel_max = %q, want 77", out)
	}

	check(t, s.Kill())
	if s.amqp.listening(t.Context()) == nil {
		t.Fatal("still listening after Kill")
	}
	check(t, s.Restart(t.Context()))
	_, err = channel(t, s).QueueDeclarePassive("kept", true, false, false, false, nil)
	check(t, err)

	s.Close()
	if !gone(t, s.box) {
		t.Error("Close left a port or the directory")
	}
	if err := s.Restart(t.Context()); !errors.Is(err, errClosed) {
		t.Errorf("Restart after Close = %v", err)
	}
}

func TestRabbitSaysWhyItDidNotStart(t *testing.T) {
	t.Parallel()
	_, err := findRabbit()
	Require(t, err)
	_, err = StartRabbit(t.Context(), RabbitConfig("no_such_setting = 1"))
	if err == nil || !strings.Contains(err.Error(), "no_such_setting") {
		t.Errorf("error does not name the setting: %v", err)
	}
}

func TestMisnamedRabbitIsNoReasonToSkip(t *testing.T) {
	t.Setenv("MATSGEN_RABBITMQ_SERVER", t.TempDir()+"/rabbitmq-server")
	if _, err := StartRabbit(t.Context()); err == nil || errors.Is(err, ErrNotInstalled) {
		t.Errorf("StartRabbit = %v, want an error other than ErrNotInstalled", err)
	}
}

func TestPostgresKeepsItsDataAcrossKill(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s := OwnPostgres(t)
	_, err := connect(t, s.URL()).Exec(ctx, "CREATE TABLE kept AS SELECT 7 AS n")
	check(t, err)

	// A busy backend does not notice that the postmaster died; Kill must end it.
	busy, ended := connect(t, s.URL()), make(chan error, 1)
	go func() {
		_, err := busy.Exec(ctx, "DO $$ BEGIN LOOP END LOOP; END $$")
		ended <- err
	}()
	observer := connect(t, s.URL())
	Eventually(t, "the endless query runs", func() (running bool) {
		check(t, observer.QueryRow(ctx, "SELECT count(*) = 1 FROM pg_stat_activity WHERE query LIKE 'DO %'").Scan(&running))
		return running
	})
	check(t, s.Kill())
	if <-ended == nil {
		t.Error("the query survived Kill")
	}

	check(t, s.Restart(ctx))
	var got string
	check(t, connect(t, s.URL()).QueryRow(ctx,
		"SELECT concat_ws(' ', n, current_setting('fsync'), current_setting('max_connections')) FROM kept").Scan(&got))
	if want := "7 on 300"; got != want {
		t.Errorf("row, fsync and max_connections = %q, want %q", got, want)
	}
	s.Close()
	if !gone(t, s.box) {
		t.Error("Close left a port or the directory")
	}
}

func TestPostgresGivesFreshDatabases(t *testing.T) {
	t.Parallel()
	for range 2 {
		_, err := connect(t, Postgres(t)).Exec(t.Context(), "CREATE TABLE once (n int)")
		check(t, err)
	}
}

func TestReservedPortIsNotGivenTwice(t *testing.T) {
	p, err := reservePort()
	check(t, err)
	defer p.lock.Close()
	if _, err := lockPort(p.number); err == nil {
		t.Errorf("port %s was reserved twice", p.number)
	}
}
