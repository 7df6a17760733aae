package testserver

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

var errClosed = errors.New("the server is closed")

// RabbitServer is a private RabbitMQ node. It is safe for concurrent use.
type RabbitServer struct {
	install rabbitInstall
	box     *sandbox
	amqp    port
	amqps   port
	stomp   port
	config  []string
	plugins []string
	// management is the port of the management plugin, if managed.
	management port
	managed    bool
	// The nodes of a cluster share these, and the first node runs the epmd.
	epmdPort port
	cookie   string

	mu     sync.Mutex
	epmd   *process
	node   *process
	closed bool
}

// RabbitOption configures a RabbitServer.
type RabbitOption func(*RabbitServer)

// RabbitConfig adds lines to rabbitmq.conf. They override this package's own.
func RabbitConfig(lines ...string) RabbitOption {
	return func(s *RabbitServer) { s.config = append(s.config, lines...) }
}

// RabbitManagement enables the management plugin, on a private loopback port.
func RabbitManagement() RabbitOption {
	return func(s *RabbitServer) {
		s.managed = true
		s.plugins = append(s.plugins, "rabbitmq_management")
		s.config = append(s.config, "management.tcp.ip = 127.0.0.1", "management.tcp.port = "+s.management.number)
	}
}

// RabbitPlugins enables plugins that come with the broker.
func RabbitPlugins(names ...string) RabbitOption {
	return func(s *RabbitServer) { s.plugins = append(s.plugins, names...) }
}

// RabbitSTOMP enables the STOMP plugin, on a private loopback port.
func RabbitSTOMP() RabbitOption {
	return func(s *RabbitServer) {
		s.plugins = append(s.plugins, "rabbitmq_stomp")
		s.config = append(s.config, "stomp.listeners.tcp.1 = "+s.STOMPAddr())
	}
}

// RabbitTLS adds a TLS listener on a private loopback port, given three PEM files.
func RabbitTLS(authority, certificate, key string) RabbitOption {
	return func(s *RabbitServer) {
		s.config = append(s.config, "listeners.ssl.default = "+s.TLSAddr(),
			"ssl_options.cacertfile = "+authority, "ssl_options.certfile = "+certificate, "ssl_options.keyfile = "+key)
	}
}

// freshFigures has the management plugin renew them every second, not every five.
func freshFigures(s *RabbitServer) {
	s.config = append(s.config, "collect_statistics_interval = 500", "management.sample_retention_policies.global.minute = 1",
		"management.sample_retention_policies.basic.minute = 1", "management.sample_retention_policies.detailed.10 = 1")
	s.box.env = append(s.box.env, "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-rabbit quorum_tick_interval 1000")
}

// StartRabbit starts a broker and waits until it takes connections. The
// context bounds the start only; the broker runs until Close.
func StartRabbit(ctx context.Context, options ...RabbitOption) (*RabbitServer, error) {
	return startRabbit(ctx, nil, options)
}

// startRabbit starts a node that can reach first, if there is one.
func startRabbit(ctx context.Context, first *RabbitServer, options []RabbitOption) (*RabbitServer, error) {
	install, err := findRabbit()
	if err != nil {
		return nil, err
	}
	box, err := newSandbox(os.TempDir(), "rabbit", 6)
	if err != nil {
		return nil, err
	}
	s := &RabbitServer{install: install, box: box, amqp: box.ports[0], epmdPort: box.ports[2], management: box.ports[3], amqps: box.ports[4], stomp: box.ports[5], cookie: rand.Text()}
	if first != nil {
		s.epmdPort, s.cookie = first.epmdPort, first.cookie
	}
	s.config = []string{
		"listeners.tcp.default = " + s.Addr(),
		"log.console.level = warning",
	}
	for _, option := range options {
		option(s)
	}
	if err := s.boot(ctx, box.ports[1], first == nil); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *RabbitServer) boot(ctx context.Context, distribution port, ownEpmd bool) error {
	in := func(name string) string { return filepath.Join(s.box.dir, name) }
	for name, text := range map[string]string{
		"rabbitmq.conf":   strings.Join(s.config, "\n") + "\n",
		"enabled_plugins": "[" + strings.Join(s.plugins, ",") + "].\n",
		".erlang.cookie":  s.cookie,
	} {
		if err := os.WriteFile(in(name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	s.box.env = append(s.box.env,
		"PATH="+s.install.erlang+":"+os.Getenv("PATH"),
		"LANG=C.UTF-8",
		"ERL_EPMD_ADDRESS=127.0.0.1",
		"ERL_EPMD_PORT="+s.epmdPort.number,
		// For helper nodes too. An epmd that Erlang started would be a daemon and outlive us.
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none",
		"ERL_CRASH_DUMP_SECONDS=0",
		// Replaces defaults that size tables for millions and pin schedulers to cores.
		"RABBITMQ_SERVER_ERL_ARGS=+zdbbl 128000",
		// Makes the script exec the VM, so that the node is our own child.
		"RUNNING_UNDER_SYSTEMD=true",
		"RABBITMQ_NODENAME="+s.Name(),
		"RABBITMQ_DIST_PORT="+distribution.number,
		"RABBITMQ_CTL_DIST_PORT_MIN=0",
		"RABBITMQ_CTL_DIST_PORT_MAX=0",
		"RABBITMQ_LOGS=-",
		// Each of these defaults to a path of the system's broker.
		"RABBITMQ_CONF_ENV_FILE="+in("rabbitmq-env.conf"),
		"RABBITMQ_CONFIG_FILE="+in("rabbitmq.conf"),
		"RABBITMQ_CONFIG_FILES="+in("conf.d"),
		"RABBITMQ_ADVANCED_CONFIG_FILE="+in("advanced.config"),
		"RABBITMQ_ENABLED_PLUGINS_FILE="+in("enabled_plugins"),
		"RABBITMQ_MNESIA_BASE="+in("data"),
		"RABBITMQ_LOG_BASE="+in("log"),
	)
	if !ownEpmd {
		return s.Restart(ctx)
	}
	var err error
	if s.epmd, err = s.box.start("KILL", filepath.Join(s.install.erlang, "epmd")); err != nil {
		return err
	}
	if err := s.epmd.await(ctx, s.epmdPort.listening); err != nil {
		return err
	}
	return s.Restart(ctx)
}

// Name returns the node's name, as rabbitmqctl prints it.
func (s *RabbitServer) Name() string { return "matsgen" + s.amqp.number + "@localhost" }

// URL returns the AMQP URL of the default virtual host.
func (s *RabbitServer) URL() string { return "amqp://guest:guest@" + s.Addr() + "/" }

// Addr returns the host and port of the AMQP listener.
func (s *RabbitServer) Addr() string { return s.amqp.addr() }

// TLSAddr returns the host and port of the listener that [RabbitTLS] adds.
func (s *RabbitServer) TLSAddr() string { return s.amqps.addr() }

// STOMPAddr returns the host and port of the listener that [RabbitSTOMP] adds.
func (s *RabbitServer) STOMPAddr() string { return s.stomp.addr() }

// ManagementURL returns the address of the management API. Nothing listens there
// without [RabbitManagement].
func (s *RabbitServer) ManagementURL() string { return "http://" + s.management.addr() }

// Ctl runs rabbitmqctl against this node and returns its output.
func (s *RabbitServer) Ctl(ctx context.Context, args ...string) (string, error) {
	return s.box.run(ctx, filepath.Join(s.install.scripts, "rabbitmqctl"), args...)
}

// Kill ends the broker with SIGKILL and waits until it is gone.
func (s *RabbitServer) Kill() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	s.node.stop()
	return nil
}

// Restart starts the broker again on the same ports and data, killing it
// first if it is running, and waits until it takes connections.
func (s *RabbitServer) Restart(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	s.node.stop()
	var err error
	if s.node, err = s.box.start("KILL", filepath.Join(s.install.scripts, "rabbitmq-server")); err != nil {
		return err
	}
	// RabbitMQ opens its listeners as the last step of its boot.
	if err := s.node.await(ctx, s.amqp.listening); err != nil || !s.managed {
		return err
	}
	return s.node.await(ctx, s.management.listening)
}

// Close ends the broker and removes its data.
func (s *RabbitServer) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.node.stop()
	s.epmd.stop()
	s.box.close()
}
