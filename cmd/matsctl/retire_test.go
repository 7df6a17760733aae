package main

import (
	"context"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
)

func TestLeftoverSubscriptionIsPointedOutAndRetired(t *testing.T) {
	s := memoryShop(t)
	mail, err := mats.New(mats.Config{App: "mail", Broker: s.broker, Logger: slog.New(slog.DiscardHandler)})
	s.check(err)
	codegen.Subscribe(mail, "Order.placed", "Mail.thank", func(context.Context, *mats.Stage, int) error { return nil }, []mats.HostOption{mats.AtLeastOnce()})
	s.check(mail.Start(t.Context()))
	s.check(mail.Pause(t.Context(), "Mail.thank"))
	placed := codegen.NewTopic[int](s.node, "Order.placed")
	for i := range 2 {
		s.check(placed.Publish(t.Context(), i))
	}
	testserver.Eventually(s, "the paused subscription counts as hosted", func() bool {
		code, out, _ := s.run("queues") // the consumer goes a moment after Pause has returned
		return code == exitOK && regexp.MustCompile(`(?m)^Mail.thank +2 .* no consumer$`).MatchString(out) && !strings.Contains(out, "retire")
	})
	s.expect("queues retire Mail.thank -yes", exitNo, "in use: mail hosts it")

	s.check(mail.Stop(t.Context()))
	s.expectSoon("queues", exitOK, "^Mail.thank +2 .* not hosted", "^  matsctl queues retire Mail.thank$")
	s.expect("queues -json Mail", exitOK, `"unhosted": true`)
	s.expect("queues retire Mail.thank", exitTrouble, "-yes")
	s.expect("queues retire Mail.thank:Send -yes", exitTrouble, "is a stage")
	s.expect("queues -prefix mats. retire Mail.thnak -yes", exitNo, "not found")
	s.attended, s.typed = true, "n\n"
	s.expect("queues retire Mail.thank", exitNo, "with 2 messages", "nothing was deleted")
	s.expect("queues retire Mail.thank -yes", exitOK, "^2 queues and 2 messages deleted.$", "retired queues")
	s.check(placed.Publish(t.Context(), 3))
	s.expect("queues Mail", exitNo, "no queue's name starts")
}

func TestLetterOfACallThatGaveUpIsMarked(t *testing.T) {
	s := memoryShop(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := codegen.NewEndpoint[string, string](s.node, "Order.place").Call(ctx, "pear", mats.TraceID("pear")); err == nil {
		t.Fatal("the Call got a reply")
	}
	testserver.Eventually(s, "a dead letter", func() bool { return len(s.letters()) == 1 })
	s.expect("dlq reissue Order.place -all", exitNo, "^0 dead letters reissued", "only with -force")
	s.expect("dlq list Order.place", exitOK, `\[timed-out\] no price`, `^\[timed-out\] marks 1 letter.*deadline has passed`)
	s.expect("dlq show Order.place pear", exitOK, "^Reissue +only with -force: .*deadline has passed")
	s.expect("dlq reissue Order.place -all -force", exitOK, "^1 dead letter reissued")
}
