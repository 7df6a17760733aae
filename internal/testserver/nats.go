package testserver

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// NATSServer is a private NATS server with JetStream. It is safe for concurrent use.
type NATSServer struct {
	program                 string
	box                     *sandbox
	client, monitor, routes port
	config                  []string
	jetStream               []string // the lines of its block, or nil if it is off

	mu      sync.Mutex
	process *process
	closed  bool
}

// NATSOption configures a NATSServer.
type NATSOption func(*NATSServer)

// NATSConfig adds lines to the top level of the configuration file.
func NATSConfig(text string) NATSOption {
	return func(s *NATSServer) { s.config = append(s.config, text) }
}

// NATSWithoutJetStream leaves JetStream off.
func NATSWithoutJetStream() NATSOption {
	return func(s *NATSServer) { s.jetStream = nil }
}

// NATSSyncAlways has JetStream flush each write to disk before it confirms it.
// A server older than 2.10 lacks the setting, and fails to start with it.
func NATSSyncAlways() NATSOption {
	return func(s *NATSServer) { s.jetStream = append(s.jetStream, "sync_interval: always") }
}

var sharedNATS shared[*NATSServer]

// NATS returns the server that this test binary shares. Tests keep apart by
// queue prefix, and must not kill it.
func NATS(t testing.TB) *NATSServer {
	t.Helper()
	return sharedNATS.get(t, func(ctx context.Context) (*NATSServer, error) { return StartNATS(ctx) })
}

// OwnNATS starts a server for this test alone, to kill or configure.
func OwnNATS(t testing.TB, options ...NATSOption) *NATSServer {
	t.Helper()
	s, err := StartNATS(t.Context(), options...)
	Require(t, err)
	t.Cleanup(s.Close)
	return s
}

// StartNATS starts a server and waits until it takes connections. The context
// bounds the start only; the server runs until Close.
func StartNATS(ctx context.Context, options ...NATSOption) (*NATSServer, error) {
	s, err := newNATS(options)
	if err != nil {
		return nil, err
	}
	if err := s.boot(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func newNATS(options []NATSOption) (*NATSServer, error) {
	program, err := findNATS()
	if err != nil {
		return nil, err
	}
	box, err := newSandbox(os.TempDir(), "nats", 3)
	if err != nil {
		return nil, err
	}
	s := &NATSServer{program: program, box: box, client: box.ports[0], monitor: box.ports[1], routes: box.ports[2]}
	s.config = []string{"server_name: " + s.Name(), fmt.Sprintf("listen: %q\nhttp: %q", s.Addr(), s.monitor.addr())}
	s.jetStream = []string{fmt.Sprintf("store_dir: %q", box.dir)}
	for _, option := range options {
		option(s)
	}
	return s, nil
}

func findNATS() (string, error) {
	if named := os.Getenv("MATSGEN_NATS_SERVER"); named != "" {
		path, err := exec.LookPath(named)
		if err != nil {
			// Not ErrNotInstalled: a typo must not turn into skipped tests.
			return "", fmt.Errorf("MATSGEN_NATS_SERVER: %w", err)
		}
		return filepath.Abs(path)
	}
	for _, program := range []string{"nats-server", "/usr/sbin/nats-server", "/opt/homebrew/bin/nats-server", "/usr/local/bin/nats-server"} {
		if path, err := exec.LookPath(program); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("NATS is %w (Debian and Homebrew: nats-server)", ErrNotInstalled)
}

func (s *NATSServer) boot(ctx context.Context) error {
	text := strings.Join(s.config, "\n") + "\n"
	if s.jetStream != nil {
		text += "jetstream {\n" + strings.Join(s.jetStream, "\n") + "\n}\n"
	}
	if err := os.WriteFile(filepath.Join(s.box.dir, "nats.conf"), []byte(text), 0o600); err != nil {
		return err
	}
	return s.Restart(ctx)
}

// Name returns the server's name, by which JetStream reports a leader.
func (s *NATSServer) Name() string { return "matsgen" + s.client.number }

// URL returns the URL for clients.
func (s *NATSServer) URL() string { return "nats://" + s.Addr() }

// Addr returns the host and port of the listener for clients.
func (s *NATSServer) Addr() string { return s.client.addr() }

// Log returns the end of what the server has logged since it last started.
func (s *NATSServer) Log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process.output.String()
}

// Monitor decodes the answer of a monitoring endpoint, such as "/jsz?streams=true".
func (s *NATSServer) Monitor(ctx context.Context, path string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.monitor.addr()+path, nil)
	if err != nil {
		return err
	}
	request.Close = true // a kept connection would not outlive a restart
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s with %s", s.Name(), path, response.Status)
	}
	return json.NewDecoder(response.Body).Decode(into)
}

// Signal sends the server a signal: SIGSTOP freezes it until SIGCONT, and SIGUSR2
// begins a lame-duck shutdown.
func (s *NATSServer) Signal(signal syscall.Signal) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process.cmd.Process.Signal(signal)
}

// Running reports whether the server's process has yet to end.
func (s *NATSServer) Running() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process.running()
}

// Kill ends the server with SIGKILL and waits until it is gone.
func (s *NATSServer) Kill() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	s.process.stop()
	return nil
}

// Restart starts the server again on the same ports and data, killing it first if
// it is running, and waits until it takes connections. A cluster's member may
// have yet to rejoin the others by then; see [NATSCluster.Ready].
func (s *NATSServer) Restart(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	s.process.stop()
	p, err := s.box.start("KILL", s.program, "-c", "nats.conf")
	if err != nil {
		return err
	}
	s.process = p
	// The server opens this listener last, after it has read its streams.
	return p.await(ctx, s.client.listening)
}

// Close ends the server and removes its data.
func (s *NATSServer) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.process.stop()
	s.box.close()
}
