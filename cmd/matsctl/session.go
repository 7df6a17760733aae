package main

import (
	"cmp"
	"context"
	"flag"
	"io"
	"log/slog"
	"os"
	"os/user"
	"time"

	"golang.org/x/term"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// A session is one run of the program: its surroundings, and the flags that every
// command has.
type session struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	getenv         func(string) string
	// attended says that stdin is a terminal.
	attended bool
	// broker returns the one at an AMQP URL.
	broker func(url string) driver.Broker

	brokerFlags    brokerFlags
	prefix         string
	connectTimeout time.Duration
	json           bool

	client *admin.Client
}

func newSession() *session {
	return &session{
		stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, getenv: os.Getenv, attended: isTerminal(os.Stdin),
		broker: func(url string) driver.Broker { return rabbit.New(url) },
	}
}

// declareFlags keeps the environment out of the defaults, which -h prints.
func (s *session) declareFlags(flags *flag.FlagSet) {
	s.brokerFlags.declare(flags)
	flags.StringVar(&s.prefix, "prefix", "", "the services' queue `prefix` (default $MATS_PREFIX, or \"mats.\")")
	flags.DurationVar(&s.connectTimeout, "connect-timeout", 10*time.Second, "how long to try to reach the broker")
	flags.BoolVar(&s.json, "json", false, "print JSON")
}

// connect completes config from the shared flags. The client is closed when the
// command has ended, and is silent unless config has a logger.
func (s *session) connect(ctx context.Context, config admin.Config) (*admin.Client, error) {
	if err := s.chooseBroker(&config); err != nil {
		return nil, err
	}
	config.Prefix = cmp.Or(s.prefix, s.getenv("MATS_PREFIX"))
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	ctx, cancel := context.WithTimeout(ctx, s.connectTimeout)
	defer cancel()
	var err error
	s.client, err = admin.Connect(ctx, config)
	return s.client, err
}

func (s *session) close() {
	if s.client != nil {
		_ = s.client.Close(context.Background()) // the broker tidies up after us anyway
	}
}

// operator names the person at the keyboard, as far as the system says.
func operator() string {
	name := "unknown"
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	if host, err := os.Hostname(); err == nil {
		name += "@" + host
	}
	return name
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
