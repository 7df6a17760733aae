package testserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sys/unix"
)

// PostgresServer is a private PostgreSQL with default durability and room for
// 300 connections. It is safe for concurrent use.
type PostgresServer struct {
	bin       string
	box       *sandbox
	databases atomic.Int64

	mu         sync.Mutex
	postmaster *process
	closed     bool
}

// StartPostgres starts a server and waits until it answers queries. The
// context bounds the start only; the server runs until Close.
func StartPostgres(ctx context.Context) (*PostgresServer, error) {
	bin, err := findPostgres()
	if err != nil {
		return nil, err
	}
	box, err := newUnprivilegedSandbox("postgres", 1)
	if err != nil {
		return nil, err
	}
	box.env = append(box.env, "PATH="+os.Getenv("PATH"), "LC_ALL=C", "TZ=UTC", "PGDATA=data")
	s := &PostgresServer{bin: bin, box: box}
	_, err = box.run(ctx, filepath.Join(bin, "initdb"), "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8")
	if err == nil {
		err = s.Restart(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// URL returns the superuser's URL for the database "postgres".
func (s *PostgresServer) URL() string { return s.url("postgres") }

// Addr returns the host and port the server listens on.
func (s *PostgresServer) Addr() string { return s.box.ports[0].addr() }

func (s *PostgresServer) url(database string) string {
	return "postgres://postgres@" + s.Addr() + "/" + database + "?sslmode=disable"
}

// NewDatabase creates an empty database and returns its URL.
func (s *PostgresServer) NewDatabase(ctx context.Context) (url string, err error) {
	name := fmt.Sprintf("test%d", s.databases.Add(1))
	if err := s.exec(ctx, "CREATE DATABASE "+name); err != nil {
		return "", fmt.Errorf("create database: %w", err)
	}
	return s.url(name), nil
}

func (s *PostgresServer) exec(ctx context.Context, statement string) error {
	conn, err := pgx.Connect(ctx, s.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}

// Kill ends all the server's processes with SIGKILL and waits until they are gone.
func (s *PostgresServer) Kill() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.kill()
}

func (s *PostgresServer) kill() error {
	if s.closed {
		return errClosed
	}
	if !s.postmaster.running() {
		s.postmaster.stop()
		return nil
	}
	// Each backend leads its own session, out of reach of a group signal. A
	// stopped postmaster neither forks nor reaps, so its list of children holds.
	postmaster := s.postmaster.cmd.Process
	if err := postmaster.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	err := errors.Join(killChildren(postmaster.Pid), postmaster.Kill())
	s.postmaster.stop()
	s.removeSharedMemory()
	return err
}

func killChildren(parent int) error {
	children, err := exec.Command("pgrep", "-P", strconv.Itoa(parent)).Output()
	if err != nil {
		return fmt.Errorf("list PostgreSQL's processes: %w", err)
	}
	for child := range strings.FieldsSeq(string(children)) {
		if pid, err := strconv.Atoi(child); err == nil {
			_ = syscall.Kill(pid, syscall.SIGKILL) // fails only if it has ended by itself
		}
	}
	return nil
}

// removeSharedMemory frees the System V segment of a killed server, which
// would otherwise stay until the machine reboots.
func (s *PostgresServer) removeSharedMemory() {
	const segmentLine = 6
	text, _ := os.ReadFile(filepath.Join(s.box.dir, "data", "postmaster.pid")) // no file, no segment
	if lines := strings.Split(string(text), "\n"); len(lines) > segmentLine {
		var key uint64
		var id int
		if _, err := fmt.Sscan(lines[segmentLine], &key, &id); err == nil {
			_, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil)
		}
	}
}

// Restart starts the server again on the same port and data, killing it first
// if it is running, and waits until it has recovered.
func (s *PostgresServer) Restart(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.kill()
	if err != nil {
		return err
	}
	// On SIGQUIT the postmaster ends its backends and frees its shared memory at once.
	s.postmaster, err = s.box.start("QUIT", filepath.Join(s.bin, "postgres"),
		"--listen_addresses=127.0.0.1",
		"--port="+s.box.ports[0].number,
		"--unix_socket_directories=",
		"--max_connections=300",
		"--dynamic_shared_memory_type=mmap", // in the data directory, so a kill leaks none
	)
	if err != nil {
		return err
	}
	return s.postmaster.await(ctx, func(ctx context.Context) error { return s.exec(ctx, "SELECT 1") })
}

// Close ends the server and removes its data.
func (s *PostgresServer) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.postmaster.stop()
	s.box.close()
}
