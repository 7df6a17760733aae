// Matsctl shows and steers a running system: its dead letters, waiting flows,
// schedules, queues, replicas and traffic.
//
// Usage:
//
//	matsctl -amqp URL command [flags] [arguments]
//	matsctl -nats URL command [flags] [arguments]
//
// "matsctl -h" lists the commands. The exit code is 0 on success, 1 if the answer
// is no or only part of the work was done, and 2 if it could not run.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"

	"github.com/matsgen/matsgen/runtime/admin"
)

const (
	exitOK      = 0
	exitNo      = 1
	exitTrouble = 2
)

// commands are in the order that -h lists them.
var commands = []command{
	dlqListCommand, dlqShowCommand, dlqFindCommand, dlqReissueCommand, dlqMuteCommand, dlqUnmuteCommand, dlqDeleteCommand,
	queuesCommand, queuesRetireCommand,
	flowsListCommand, flowsShowCommand, flowsCancelCommand, flowsResumeCommand, flowsUnblockCommand,
	schedulesListCommand, schedulesRunCommand,
	statusCommand, nodesCommand, pauseCommand, resumeCommand, concurrencyCommand, callCommand, traceCommand,
	monitorCommand,
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	os.Exit(newSession().main(ctx, os.Args[1:]))
}

// credentials finds those of a URL that was typed in the wrong place. One for NATS
// may lack its scheme, and is then told from other text by its port.
var credentials = regexp.MustCompile(`(://)\S*@|[^\s":]+:[^\s"/][^\s"]*@([\w.-]+:\d)`)

// main runs a command line, and returns the exit code.
func (s *session) main(ctx context.Context, args []string) int {
	err := s.run(ctx, args)
	s.close()
	if err == nil {
		return exitOK
	}
	text := credentials.ReplaceAllString(strings.TrimSpace(err.Error()), "${1}…@${2}")
	if ctx.Err() != nil {
		text = strings.Replace(text, context.Canceled.Error(), "interrupted", 1)
	}
	fmt.Fprintln(s.stderr, "matsctl:", block(text))
	if errors.As(err, new(no)) || errors.Is(err, admin.ErrNotFound) || errors.Is(err, admin.ErrNoHost) {
		return exitNo
	}
	return exitTrouble
}

// no is the error of a command that ran, and could not do all that was asked.
type no struct{ error }

func nof(format string, args ...any) error { return no{fmt.Errorf(format, args...)} }
