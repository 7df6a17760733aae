package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"time"

	"github.com/matsgen/matsgen/runtime/admin"
)

var callCommand = command{
	name: "call", args: "ENDPOINT JSON", minArgs: 2, maxArgs: 2,
	summary: "send JSON to an endpoint, and print its reply",
	help: `
Starts a real flow, waits for it, and prints the reply. With "-" for JSON, it reads
the request from standard input. With -json it also prints the flow's path, and
what each stage was given. The exit code is 1 for a failure or no reply in time.

  matsctl call Stock.reserve '{"sku": "pear", "quantity": 2}'
`,
	setup: func(flags *flag.FlagSet) action {
		request := admin.Request{By: operator()}
		flags.StringVar(&request.TraceID, "trace-id", "", "the flow's trace `id` (default its own id)")
		flags.BoolVar(&request.NoReply, "send", false, "only start the flow; an endpoint of several stages that has no reply needs this")
		timeout := flags.Duration("timeout", 30*time.Second, "how long to wait for the reply; the flow goes on")
		return func(ctx context.Context, s *session, args []string) (err error) {
			request.Endpoint, request.Data = args[0], []byte(args[1])
			if args[1] == "-" {
				if request.Data, err = io.ReadAll(s.stdin); err != nil {
					return err
				}
			}
			client, err := s.connect(ctx, admin.Config{Patience: min(5*time.Second, *timeout/2), Logger: s.logger()})
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(ctx, *timeout)
			defer cancel()
			reply, err := client.Call(ctx, request)
			if errors.Is(err, admin.ErrNoReply) {
				return nof("%w\n\"matsctl queues\", \"matsctl dlq list\" and \"matsctl flows list\" show where it is", err)
			} else if err != nil {
				return err
			}
			return s.printReply(reply)
		}
	},
}

func (s *session) printReply(reply admin.Reply) (err error) {
	m := reply.Message
	switch {
	case s.json:
		err = s.printJSON(reply, "  ")
	case m == nil:
		s.printf("Started the flow %s.\n", reply.FlowID)
	case m.Failure == nil:
		err = s.printJSON(m.Data, "  ")
	}
	if m != nil && m.Failure != nil {
		return cmp.Or(err, error(no{fmt.Errorf("the endpoint failed: %w", m.Failure)}))
	}
	return err
}
