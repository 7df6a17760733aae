package main

import (
	"context"
	"errors"
	"flag"

	"github.com/matsgen/matsgen/runtime/admin"
)

var monitorCommand = command{
	name:    "monitor",
	summary: "serve all of this as a web app",
	help:    "Serves the queues, dead letters and live flow graph as a web app.",
	setup: func(*flag.FlagSet) action {
		return func(ctx context.Context, s *session, _ []string) error {
			if _, err := s.connect(ctx, admin.Config{}); err != nil {
				return err
			}
			return errors.New("the monitor is not built yet")
		}
	},
}
