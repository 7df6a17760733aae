package testserver

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// PgBouncer is a private connection pooler in transaction mode, with default
// settings otherwise. It passes any database name on, and lets the user
// "postgres" in without a password.
type PgBouncer struct {
	box     *sandbox
	process *process
	closed  atomic.Bool
}

// StartPgBouncer starts a pooler for the PostgreSQL at a host and port. Each setting
// is a line of pgbouncer.ini. The context bounds the start only.
func StartPgBouncer(ctx context.Context, upstreamAddr string, settings ...string) (*PgBouncer, error) {
	program, err := findPgBouncer()
	if err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(upstreamAddr)
	if err != nil {
		return nil, err
	}
	box, err := newUnprivilegedSandbox("pgbouncer", 1)
	if err != nil {
		return nil, err
	}
	b := &PgBouncer{box: box}
	config := append([]string{
		"[databases]", "* = host=" + host + " port=" + port,
		"[pgbouncer]", "listen_addr = 127.0.0.1", "listen_port = " + box.ports[0].number, "unix_socket_dir =",
		"auth_type = trust", "auth_file = users.txt", "pool_mode = transaction",
	}, settings...)
	if err := b.start(ctx, program, strings.Join(config, "\n")); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *PgBouncer) start(ctx context.Context, program, config string) (err error) {
	for name, text := range map[string]string{"pgbouncer.ini": config, "users.txt": `"postgres" ""`} {
		if err := os.WriteFile(filepath.Join(b.box.dir, name), []byte(text+"\n"), 0o644); err != nil {
			return err
		}
	}
	if b.process, err = b.box.start("KILL", program, "pgbouncer.ini"); err != nil {
		return err
	}
	return b.process.await(ctx, b.box.ports[0].listening)
}

// Addr returns the host and port the pooler listens on.
func (b *PgBouncer) Addr() string { return b.box.ports[0].addr() }

// Wait returns when the pooler has ended. Unless Close ended it, the error has its last output.
func (b *PgBouncer) Wait() error {
	<-b.process.done
	if b.closed.Load() {
		return nil
	}
	lines := strings.Split(strings.TrimSpace(b.process.output.String()), "\n")
	return fmt.Errorf("PgBouncer ended by itself (%s):\n%s", b.process.cmd.ProcessState, strings.Join(lines[max(len(lines)-5, 0):], "\n"))
}

// Close ends the pooler.
func (b *PgBouncer) Close() {
	b.closed.Store(true)
	b.process.stop()
	b.box.close()
}

// ThroughPgBouncer starts a pooler for this test alone, and returns the URL that
// leads through it to the database at postgresURL.
func ThroughPgBouncer(t testing.TB, postgresURL string, settings ...string) string {
	t.Helper()
	u, err := url.Parse(postgresURL)
	Require(t, err)
	b, err := StartPgBouncer(t.Context(), u.Host, settings...)
	Require(t, err)
	t.Cleanup(b.Close)
	u.Host = b.Addr()
	return u.String()
}

func findPgBouncer() (string, error) {
	for _, program := range []string{"pgbouncer", "/usr/sbin/pgbouncer", "/opt/homebrew/bin/pgbouncer", "/usr/local/bin/pgbouncer"} {
		if path, err := exec.LookPath(program); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("PgBouncer is %w (Debian and Homebrew: pgbouncer)", ErrNotInstalled)
}
