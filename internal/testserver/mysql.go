package testserver

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-sql-driver/mysql"
)

var sharedMySQL shared[*MySQLServer]

// MySQL returns the DSN of a fresh database on the MariaDB that this test binary
// shares. The DSN has no parameters.
func MySQL(t testing.TB) string {
	t.Helper()
	dsn, err := sharedMySQL.get(t, StartMySQL).NewDatabase(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return dsn
}

// OwnMySQL starts a MariaDB for this test alone, to kill or reconfigure.
func OwnMySQL(t testing.TB) *MySQLServer {
	t.Helper()
	s := new(shared[*MySQLServer]).get(t, StartMySQL)
	t.Cleanup(s.Close)
	return s
}

// MySQLServer is a private MariaDB with default settings and room for 300
// connections, or the MySQL whose mysqld is named by MATSGEN_MYSQL_SERVER. It is
// safe for concurrent use.
type MySQLServer struct {
	program   string
	box       *sandbox
	databases atomic.Int64

	mu     sync.Mutex
	daemon *process
	closed bool
}

// StartMySQL starts a server and waits until it answers queries. The context
// bounds the start only; the server runs until Close.
func StartMySQL(ctx context.Context) (*MySQLServer, error) {
	program, install, err := findMySQL()
	if err != nil {
		return nil, err
	}
	box, err := newUnprivilegedSandbox("mysql", 1)
	if err != nil {
		return nil, err
	}
	box.env = append(box.env, "PATH="+os.Getenv("PATH"), "TMPDIR="+box.dir, "TZ=UTC")
	s := &MySQLServer{program: program, box: box}
	if _, err = box.run(ctx, install[0], s.options(install[1:]...)...); err == nil {
		err = s.Restart(ctx)
	}
	if err == nil {
		err = s.exec(ctx, "CREATE DATABASE test")
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// findMySQL also returns the command that makes the server's data directory.
func findMySQL() (server string, install []string, err error) {
	if named := os.Getenv("MATSGEN_MYSQL_SERVER"); named != "" {
		return named, []string{named, "--initialize-insecure"}, nil
	}
	for _, dir := range []string{"", "/usr/sbin", "/usr/libexec", "/opt/homebrew/bin", "/usr/local/bin"} {
		if server, err = exec.LookPath(filepath.Join(dir, "mariadbd")); err != nil {
			continue
		}
		if installer, err := exec.LookPath(filepath.Join(filepath.Dir(server), "../bin/mariadb-install-db")); err == nil {
			return server, []string{installer, "--auth-root-authentication-method=normal", "--skip-test-db"}, nil
		}
	}
	return "", nil, fmt.Errorf("MariaDB is %w (Debian: mariadb-server, Homebrew: mariadb)", ErrNotInstalled)
}

// options keep a program away from the settings and data of the system's own server.
func (s *MySQLServer) options(more ...string) []string {
	return append([]string{"--no-defaults", "--datadir=" + filepath.Join(s.box.dir, "data"), "--innodb-log-file-size=32M"}, more...)
}

// DSN returns the superuser's DSN for the database "test".
func (s *MySQLServer) DSN() string { return s.config("test").FormatDSN() }

// Addr returns the host and port the server listens on.
func (s *MySQLServer) Addr() string { return s.box.ports[0].addr() }

func (s *MySQLServer) config(database string) *mysql.Config {
	config := mysql.NewConfig()
	config.User, config.Net, config.Addr, config.DBName = "root", "tcp", s.Addr(), database
	config.Logger = &mysql.NopLogger{}
	return config
}

// NewDatabase creates an empty database and returns its DSN.
func (s *MySQLServer) NewDatabase(ctx context.Context) (dsn string, err error) {
	config := s.config(fmt.Sprintf("test%d", s.databases.Add(1)))
	return config.FormatDSN(), s.exec(ctx, "CREATE DATABASE "+config.DBName)
}

func (s *MySQLServer) exec(ctx context.Context, statement string) error {
	connector, err := mysql.NewConnector(s.config(""))
	if err != nil {
		return err
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	_, err = db.ExecContext(ctx, statement)
	return err
}

// Kill ends the server with SIGKILL and waits until it is gone.
func (s *MySQLServer) Kill() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.kill()
}

func (s *MySQLServer) kill() error {
	if s.closed {
		return errClosed
	}
	s.daemon.stop()
	return nil
}

// Restart starts the server again on the same port and data, killing it first
// if it is running, and waits until it has recovered.
func (s *MySQLServer) Restart(ctx context.Context) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.kill(); err != nil {
		return err
	}
	s.daemon, err = s.box.start("KILL", s.program, s.options(
		"--bind-address=127.0.0.1",
		"--port="+s.box.ports[0].number,
		"--socket=socket",    // in the data directory, whose full path may be too long for one
		"--loose-mysqlx=off", // MySQL's second listener
		"--max-connections=300",
		"--character-set-server=utf8mb4",
	)...)
	if err != nil {
		return err
	}
	return s.daemon.await(ctx, func(ctx context.Context) error { return s.exec(ctx, "DO 1") })
}

// Close ends the server and removes its data.
func (s *MySQLServer) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.daemon.stop()
	s.closed = true
	s.box.close()
}
