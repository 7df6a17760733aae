package mats_test

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
)

func TestUnsendableMessageIsRefusedBeforeTheCommit(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	f.start(node)
	texts := codegen.NewTerminator[string](node, "T.any")
	for want, send := range map[string]func(context.Context) error{
		"after compression":  func(ctx context.Context) error { return texts.Send(ctx, "", mats.Attach("big", make([]byte, 15<<20))) },
		"before compression": func(ctx context.Context) error { return texts.Send(ctx, strings.Repeat("a", 64<<20)) },
		"NaN": func(ctx context.Context) error {
			return codegen.NewTerminator[float64](node, "T.any").Send(ctx, math.NaN())
		},
		"not valid UTF-8": func(ctx context.Context) error { return texts.Send(ctx, "caf\xe9") },
		"a trace id":      func(ctx context.Context) error { return texts.Send(ctx, "", mats.TraceID(strings.Repeat("x", 1025))) },
	} {
		err := node.Transact(f.ctx, func(ctx context.Context, tx mats.Tx) error {
			return errors.Join(note(ctx, tx, want), send(ctx))
		})
		if f.wantError(err, want); !errors.Is(err, mats.ErrUnsendable) {
			t.Errorf("%v does not wrap ErrUnsendable", err)
		}
	}
	f.wantError(codegen.NewTerminator[string](node, "T."+strings.Repeat("x", 127)).Send(f.ctx, ""), "at most 128 bytes")
	f.wantNotes()
}

func TestMessageJustUnderTheLimitArrives(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node()
		codegen.HostTerminator(node, "T.big", func(ctx context.Context, s *mats.Stage, data []byte) error {
			return note(ctx, s.Tx(), strconv.Itoa(len(data)))
		}, nil)
		f.start(node)
		noise := make([]byte, 11<<20) // at most 4/3 of that on the wire
		rand.Read(noise)
		f.check(node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error {
			return codegen.NewTerminator[[]byte](node, "T.big").Send(ctx, noise)
		}))
		f.wantNotes(strconv.Itoa(len(noise)))
	})
}

func TestRunawayRecursionIsStoppedAtTheDepthLimit(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	endless := hostRelay(node, "T.endless", "T.endless")
	f.start(node)
	f.check(endless.Send(f.ctx, ""))
	f.wantDead("T.endless", "refused", "1", "deeper than 64")
	if got := f.count("notes"); got != 64 {
		t.Errorf("%d calls committed, want 64", got)
	}
}

func TestRunawayChainOfFlowsIsStoppedAtTheCallLimit(t *testing.T) {
	f := localFabric(t)
	node := f.node(withoutStore)
	var endless mats.Terminator[string]
	endless = hostTerminator(node, "T.endless", func(ctx context.Context, _ *mats.Stage, count string) error {
		return endless.Send(ctx, strconv.Itoa(must(strconv.Atoi(count))+1))
	}, mats.AtLeastOnce())
	f.start(node)
	f.check(endless.Send(f.ctx, "1"))
	if dead := f.wantDead("T.endless", "refused", "1", "more than 10000 calls"); !strings.HasSuffix(string(dead.Body), `"data":"10000"}`) {
		t.Errorf("the dead letter is %s", dead.Body)
	}
}

func TestCallPastTheCapIsRefusedAtOnce(t *testing.T) {
	f := localFabric(t)
	node := f.node(withoutStore)
	f.start(node)
	nobody := codegen.NewEndpoint[string, string](node, "T.nobody")
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	results := make(chan error, 50_001)
	for range cap(results) {
		go func() {
			_, err := nobody.Call(ctx, "")
			results <- err
		}()
	}
	if err := receive(f, results); !errors.Is(err, mats.ErrTooManyCalls) {
		t.Errorf("the first call to end gave %v", err)
	}
}
