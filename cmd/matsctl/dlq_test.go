package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
)

func TestListAndFindCoverTheWholeQueue(t *testing.T) {
	s := memoryShop(t)
	for i := range 1200 {
		s.check(s.bury(fmt.Sprint("m", i), "common"))
	}
	s.check(s.bury("far", "rare"))
	s.expect("dlq list Order.place", exitOK, " 1200 .* common$", " 1 .* rare$", "^and 1176 more")
	s.expect("dlq find RARE", exitOK, "^Order.place has 1 dead letter with")
	s.expect("dlq mute Order.place far -why ticket-77", exitOK)
	s.expect("dlq find ticket-77 Order.place", exitOK, "^Order.place has 1 muted letter with", "rare .*ticket-77")
	s.expect("dlq find nothing", exitNo, "no letter in the .* queues")
}

func TestMistypedEndpointGetsASuggestion(t *testing.T) {
	s := memoryShop(t)
	for _, commandLine := range []string{"list order.place", "show Order.plaec 1", "reissue ORDER.PLACE -all", "find pear order.place"} {
		s.expect("dlq "+commandLine, exitNo, `did you mean Order.place\?`)
	}
}

func TestLettersAreNamedInFull(t *testing.T) {
	s := memoryShop(t)
	trace := strings.Repeat("long", 30) + "-1"
	s.check(codegen.NewTerminator[string](s.node, "Order.place").Send(t.Context(), "R&D", mats.TraceID(trace), mats.KeepTrace(mats.TraceMinimal)))
	testserver.Eventually(t, "a dead letter", func() bool { return len(s.letters()) == 1 })
	s.expect("dlq list Order.place", exitOK, trace)
	s.expect("dlq show Order.place "+trace, exitOK, `^  "R&D"`, "partial: the flow keeps a minimal trace")
	s.attended, s.typed = true, "y\n"
	s.expect("dlq delete Order.place -all", exitOK, trace+" .*\nDelete 1 dead letter", `flows=\[`+trace)
}
