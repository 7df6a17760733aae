package main

import (
	"regexp"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
)

func TestTraceTellsReportsSinceAndNames(t *testing.T) {
	s := memoryShop(t)
	client, err := admin.Connect(t.Context(), admin.Config{Broker: s.broker})
	s.check(err)
	defer client.Close(t.Context())
	other := client.Watch(t.Context(), 0)
	testserver.Eventually(t, "the shop counts", func() bool { return other.Graph().Replicas == 1 })
	s.expect(`call Stock.find "" -send`, exitOK)
	s.check(codegen.NewEndpoint[string, []string](s.node, "Stock.find").Send(t.Context(), "pear"))

	const report = `(?m)^matsctl +Stock.find .* 0 +1 +0 +1$`
	for name, want := range map[string]string{
		"shop":             report,
		"stock.find:Start": report,
		"Stock":            "counted since " + regexp.QuoteMeta(clock(other.Graph().Since)),
		"Order":            `saw no traffic to or from "Order"`,
		"Stokc":            `did you mean "Stock"\?`,
	} {
		var window time.Duration // grows until the machine is quick enough for it
		testserver.Eventually(t, "the trace of "+name+" has "+want, func() bool {
			window += 100 * time.Millisecond
			_, stdout, stderr := s.run("trace", name, "-for", window.String())
			return regexp.MustCompile(want).MatchString(stdout + stderr)
		})
	}
}
