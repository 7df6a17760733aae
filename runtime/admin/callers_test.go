package admin_test

import (
	"context"
	"errors"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
)

type relayFlow struct {
	*mats.Stage
	State struct{}
}

// hostCaller hosts an endpoint that passes its request on to callee, by a call or a gather.
func hostCaller(node *mats.Node, id, callee string, gathers bool, timeout time.Duration) {
	start := codegen.StartStep(func(_ struct{}, _ context.Context, f *relayFlow, text string) (mats.Outcome, error) {
		if gathers {
			return codegen.GatherOutcome(f.Stage, "Ask", callee, []string{text})
		}
		return codegen.CallOutcome(f.Stage, "Ask", callee, text)
	})
	ask := codegen.NextStep("Ask", func(_ struct{}, _ context.Context, f *relayFlow, text string) (mats.Outcome, error) {
		return codegen.ReplyOutcome(f.Stage, text)
	})
	if gathers {
		ask = codegen.GatherStep("Ask", func(_ struct{}, _ context.Context, f *relayFlow, texts []string) (mats.Outcome, error) {
			return codegen.ReplyOutcome(f.Stage, texts[0])
		})
	}
	if timeout > 0 {
		ask = ask.Timeout(timeout)
	}
	codegen.HostStages(node, id, struct{}{}, nil, start, ask)
}

func (r *rig) awaitObstacles(box admin.Box, want map[string]admin.Obstacle) {
	r.Helper()
	got := map[string]admin.Obstacle{}
	defer func() { r.Helper(); r.equal(got, want) }()
	testserver.Eventually(r, "the letters have their marks", func() bool {
		same := 0
		for _, l := range r.browse(box).Letters {
			if got[l.TraceID] = l.Obstacle; l.Obstacle == want[l.TraceID] {
				same++
			}
		}
		return same == len(want)
	})
}

func TestLetterWhoseCallerHasStoppedWaitingNeedsForce(t *testing.T) {
	onEachBroker(t, map[string]func(*rig){"all ways": func(r *rig) {
		var mended atomic.Bool
		var charges atomic.Int32
		shop := r.node(func(node *mats.Node) {
			codegen.HostFunc(node, endpoint, func(_ context.Context, _ *mats.Stage, text string) (string, error) {
				if !mended.Load() {
					return "", mats.Refuse(errors.New("not now"))
				}
				charges.Add(1)
				return text, nil
			}, nil)
			hostCaller(node, "T.gather", endpoint, true, 0)
			hostCaller(node, "T.patient", "T.gather", false, time.Hour)
			hostCaller(node, "T.hastyCall", "T.patient", false, time.Millisecond)
			hostCaller(node, "T.hastyGather", endpoint, true, time.Millisecond)
		})
		// These host nothing, and so hear no commands.
		web, leaving := r.node(func(*mats.Node) {}), r.node(func(*mats.Node) {})
		long, cancelLong := context.WithTimeout(r.ctx, time.Hour)
		defer cancelLong()
		cancelled, cancel := context.WithCancel(long)
		defer cancel()
		replies := make(chan string, 10)
		call := func(ctx context.Context, node *mats.Node, to, trace string) {
			go func() {
				if reply, err := codegen.NewEndpoint[string, string](node, to).Call(ctx, trace, mats.TraceID(trace)); err == nil {
					replies <- reply
				}
			}()
		}
		call(long, web, endpoint, "waits")
		call(long, web, "T.patient", "waits beneath")
		call(cancelled, web, endpoint, "cancelled")
		call(cancelled, web, "T.patient", "cancelled beneath")
		call(long, leaving, endpoint, "left")
		for trace, to := range map[string]string{"sent": endpoint, "sent beneath": "T.patient", "call timeout beneath": "T.hastyCall", "gather timeout": "T.hastyGather"} {
			r.check(codegen.NewEndpoint[string, string](shop, to).Send(r.ctx, trace, mats.TraceID(trace)))
		}
		go func() {
			_, _ = r.Call(r.ctx, admin.Request{Endpoint: endpoint, Data: []byte(`"tool"`), TraceID: "tool"})
		}()
		r.awaitLetters(10)
		brief, cancelBrief := context.WithTimeout(r.ctx, 2*time.Second)
		defer cancelBrief()
		call(brief, web, "T.patient", "deadline beneath")
		cancel()
		r.check(leaving.Stop(r.ctx))

		want := map[string]admin.Obstacle{
			"waits": "", "waits beneath": "", "sent": "", "sent beneath": "", "tool": "",
			"cancelled": "caller-gone", "cancelled beneath": "caller-gone", "left": "caller-gone",
			"call timeout beneath": "timed-out", "gather timeout": "timed-out", "deadline beneath": "timed-out",
		}
		r.awaitObstacles(dead, want)
		r.check(r.Walk(r.ctx, dead, func(l admin.Letter, _ int) { r.equal(l.Obstacle, want[l.TraceID]) }))
		r.equal(must(r.Get(r.ctx, dead, "cancelled")).Obstacle, want["cancelled"])

		mended.Store(true)
		skipped := map[admin.Obstacle]int{"caller-gone": 3, "timed-out": 3}
		r.equal(must(r.Reissue(r.ctx, dead, all)), admin.Result{Examined: 11, Total: 11, Done: 5, Skipped: skipped})
		r.equal(map[string]bool{<-replies: true, <-replies: true}, map[string]bool{"waits": true, "waits beneath": true})
		must(r.Mute(r.ctx, dead, all))
		r.equal(must(r.Reissue(r.ctx, muted, all)).Skipped, skipped)
		r.equal(must(r.Reissue(r.ctx, muted, admin.Action{IDs: []string{r.browse(muted).Letters[0].ID}})).Done, 0)
		r.equal(must(r.Reissue(r.ctx, muted, admin.Action{All: true, Force: true})).Done, 6)
		testserver.Eventually(r, "each has run", func() bool { return charges.Load() == 11 })
	}})
}

func TestCallerThatCannotSayCountsAsNotWaiting(t *testing.T) {
	r := inMemory(t)
	// The queue of a process that was killed stays for some minutes.
	r.check(r.raw.Declare(r.ctx, []driver.Queue{{Name: "web~replies.1", Kind: driver.Private}}, nil))
	stacks := []flow.Frame{
		{To: "web~replies.1", Private: true},
		{To: "web~replies.1", Private: true},
		{To: "Cart.buy:Place", Context: flow.Context{Return: flow.Return{Wait: uuid.New()}}},
		{To: "Cart.buy:Place"},
	}
	for i, frame := range stacks {
		m := letter(i, func(e *flow.Envelope, _ *flow.Cause) { e.Stack = []flow.Frame{frame} })
		if i == 0 { // the others are as the first release wrote them
			m.Body = regexp.MustCompile(`"private":true`).ReplaceAll(m.Body, []byte(`$0,"return":{"deadline":99999999999999}`))
		}
		r.bury(m)
	}
	r.equal(must(r.Reissue(r.ctx, dead, all)), admin.Result{
		Examined: 4, Total: 4, Done: 1, Skipped: map[admin.Obstacle]int{"caller-gone": 1, "caller-unknown": 2},
	})
}
