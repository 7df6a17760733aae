package matstest_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/matstest"
)

func TestGapReachesEveryListenerOfItsTopic(t *testing.T) {
	f := matstest.New(t)
	var gaps atomic.Int32
	var node *mats.Node
	for _, topic := range []string{"T.news", "T.news", "T.other"} {
		node = f.Node("shop")
		codegen.Listen(node, topic, func(context.Context, string) { t.Error("a listener heard an event") },
			mats.OnGap(func(context.Context) { gaps.Add(1) }))
	}
	matstest.Gap(f, codegen.NewTopic[string](node, "T.news"))
	if got := gaps.Load(); got != 2 {
		t.Errorf("%d listeners were told, want 2", got)
	}
}
