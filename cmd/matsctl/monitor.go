package main

import (
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/monitor"
)

var monitorCommand = command{
	name:    "monitor",
	summary: "serve all of this as a web app",
	help: `Serves the queues, dead letters and live flow graph as a web app, and logs each
action to standard error. On loopback it asks for no password. Any other address
needs -users, and should have TLS, here or in a proxy.`,
	setup: func(flags *flag.FlagSet) action {
		var o monitorOptions
		flags.StringVar(&o.listen, "listen", "127.0.0.1:8080", "the `address` to serve on")
		flags.StringVar(&o.usersFile, "users", "", "a `file` of those who may log in, as htpasswd -B writes it, or with lines of name:password")
		flags.Func("host", "a `name` by which browsers reach it, besides localhost and its IP addresses; may be repeated", func(name string) error {
			o.hosts = append(o.hosts, name)
			return nil
		})
		flags.StringVar(&o.certFile, "tls-cert", "", "serve HTTPS with the certificate in this PEM `file`")
		flags.StringVar(&o.keyFile, "tls-key", "", "the PEM `file` of the certificate's key")
		flags.BoolVar(&o.readOnly, "read-only", false, "let nobody change anything")
		return o.serve
	},
}

type monitorOptions struct {
	listen, usersFile string
	hosts             []string
	certFile, keyFile string
	readOnly          bool
}

func (o *monitorOptions) serve(ctx context.Context, s *session, _ []string) (err error) {
	var users map[string]credential
	if o.usersFile != "" {
		if users, err = readUsers(o.usersFile); err != nil {
			return err
		}
	}
	listener, address, err := o.open()
	if err != nil {
		return err
	}
	defer listener.Close()
	logger := s.logger()
	client, err := s.connect(ctx, admin.Config{Logger: logger})
	if err != nil {
		return err
	}

	config := monitor.Config{Hosts: o.hosts, Logger: logger}
	if !o.readOnly {
		local := operator()
		config.Authorize = func(r *http.Request, _ monitor.Action, _ string) (string, bool) {
			if users == nil {
				return local, true
			}
			name, _, _ := r.BasicAuth()
			return name, true
		}
	}
	pages := monitor.New(client, config)
	defer pages.Close()
	var handler http.Handler = pages
	if users != nil {
		handler = requireLogin(users, pages, logger)
	}
	server := &http.Server{
		Handler: handler, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	fmt.Fprintf(s.stdout, "The monitor is at %s\n", address)
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// open also returns the listener's URL.
func (o *monitorOptions) open() (net.Listener, string, error) {
	// The address that is checked is the one that is bound, whatever a name resolves to.
	address, err := net.ResolveTCPAddr("tcp", o.listen)
	switch {
	case err != nil:
		return nil, "", fmt.Errorf("-listen: %w; want an address such as 127.0.0.1:8080", err)
	case o.usersFile == "" && !address.IP.IsLoopback():
		return nil, "", fmt.Errorf("other machines could reach %q, and read and delete messages; give -users a file from htpasswd -B, or listen on 127.0.0.1", o.listen)
	}
	var config *tls.Config
	if o.certFile != "" || o.keyFile != "" {
		certificate, err := tls.LoadX509KeyPair(o.certFile, o.keyFile)
		if err != nil {
			return nil, "", fmt.Errorf("-tls-cert and -tls-key must name a certificate and its key: %w", err)
		}
		config = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, "", fmt.Errorf("%w; choose another address with -listen", err)
	}
	host := listener.Addr().String()
	if bound := listener.Addr().(*net.TCPAddr); bound.IP.IsUnspecified() {
		host = fmt.Sprint("localhost:", bound.Port)
	}
	if config != nil {
		return tls.NewListener(listener, config), "https://" + host + "/", nil
	}
	return listener, "http://" + host + "/", nil
}
