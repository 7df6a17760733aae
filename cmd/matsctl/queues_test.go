package main

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/mats"
)

// startMail runs Mail.send on a node without a database, and sends it so many messages.
func (s *shop) startMail(messages int, send func(context.Context) error, options ...mats.HostOption) *mats.Node {
	s.Helper()
	mail, err := mats.New(mats.Config{App: "mail", Broker: s.broker, Logger: slog.New(slog.DiscardHandler)})
	s.check(err)
	mats.HostTerminator(mail, "Mail.send", func(ctx context.Context, _ *mats.Stage, _ int) error { return send(ctx) }, append(options, mats.AtLeastOnce()))
	s.check(mail.Start(s.Context()))
	s.Cleanup(func() { _ = mail.Stop(s.Context()) })
	for i := range messages {
		s.check(mats.NewEndpoint[int, struct{}](s.node, "Mail.send").Send(s.Context(), i))
	}
	return mail
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestBusyStageIsNotSaidToLackAConsumer(t *testing.T) {
	s := memoryShop(t)
	s.startMail(5, hang, mats.Concurrency(1))
	var output string
	testserver.Eventually(s, "the stage has given back what waits", func() bool {
		output = strings.Join(strings.Fields(s.expect("queues Mail", exitOK)), " ")
		return strings.Contains(output, "Mail.send 4 1 0 ")
	})
	if strings.Contains(output, "no consumer") {
		t.Error(output)
	}
}
