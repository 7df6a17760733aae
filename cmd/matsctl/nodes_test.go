package main

import (
	"strings"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
)

func TestNodesListsStuckDestinations(t *testing.T) {
	s := memoryShop(t)
	conn, err := s.broker.Connect(t.Context(), driver.Client{Prefix: "mats."})
	s.check(err)
	s.check(conn.Declare(t.Context(), []driver.Queue{{Name: "Mail.send", Kind: driver.Transient}}, nil))
	s.check(codegen.NewTerminator[string](s.node, "Mail.send").Send(t.Context(), "hello", mats.After(time.Millisecond)))
	testserver.Eventually(s, "the replica says so", func() bool {
		return strings.Contains(s.expect("nodes -expect 1", exitOK), "1 stuck destination")
	})
	s.expect("nodes -expect 1 -stages", exitOK, " Mail.send .* exists as another kind")
}
