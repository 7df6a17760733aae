package mats_test

import (
	"context"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
)

func TestFlowsKeepTheTraceOfTheNodeThatStartsThem(t *testing.T) {
	f := localFabric(t)
	node, remembered := f.node(func(c *mats.Config) { c.Trace = mats.TraceFull }), make(chan int, 1)
	client := hostSteps(node, "T.two",
		step("", func(_ context.Context, fl *textFlow, input string) (mats.Outcome, error) {
			return codegen.NextOutcome(fl.Stage, "Last", input)
		}),
		step("Last", func(_ context.Context, fl *textFlow, input string) (mats.Outcome, error) {
			remembered <- len(fl.Info().Path) + len(fl.Info().History)
			return codegen.ReplyOutcome(fl.Stage, input)
		}))
	parent := hostTerminator(node, "T.parent", func(ctx context.Context, _ *mats.Stage, _ string) error { return client.Send(ctx, "") })
	f.start(node)
	want := func(what string, n int, err error) {
		f.check(err)
		if got := receive(f, remembered); got != n {
			t.Errorf("%s remembers %d things, want %d", what, got, n)
		}
	}
	want("a plain flow", 2, client.Send(f.ctx, ""))
	want("a compact flow", 1, client.Send(f.ctx, "", mats.KeepTrace(mats.TraceCompact)))
	want("the child of a minimal flow", 2, parent.Send(f.ctx, "", mats.KeepTrace(mats.TraceMinimal)))

	_, err := mats.New(mats.Config{App: "test", Broker: memory.New(), Trace: 7})
	f.wantError(err, "Config.Trace is 7")
}

func TestListenerGetsTheTraceID(t *testing.T) {
	f := localFabric(t)
	node, heard := f.node(), make(chan string, 1)
	codegen.Listen(node, "T.changed", func(ctx context.Context, _ string) {
		topic, traceID := mats.Running(ctx)
		heard <- topic + " " + traceID
		panic("on purpose")
	})
	f.start(node)
	f.check(codegen.NewTopic[string](node, "T.changed").Publish(f.ctx, "", mats.TraceID("web[7]")))
	if got := receive(f, heard); got != "T.changed web[7]" {
		t.Errorf("the listener is running %q", got)
	}
	f.eventually("its failure is logged with the id", func() bool { return strings.Contains(f.logs.String(), "traceId=web[7] topic=T.changed") })
}
