package mats_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
)

// A repeatingGather is a gather of two, each of whose requests an AtLeastOnce callee has
// answered twice, with a new blob each time.
type repeatingGather struct {
	*prunedBucket
	// replies holds the two replies to each request.
	replies [2][]driver.Message
}

func newRepeatingGather(f *fabric) *repeatingGather {
	g := &repeatingGather{prunedBucket: newPrunedBucket(f)}
	caller := g.startCaller(nil)
	f.check(codegen.NewEndpoint[string, string](caller, "T.top").Send(f.ctx, "a b"))
	requests := f.take("T.file", 2)
	f.check(caller.Stop(f.ctx))
	callee := f.node(g.use, withoutStore)
	codegen.HostFunc(callee, "T.file", func(_ context.Context, s *mats.Stage, _ string) (string, error) {
		return "", s.Attach("file", largeFile)
	}, []mats.HostOption{mats.AtLeastOnce()})
	f.start(callee)
	for i, request := range requests {
		f.publish(request, request)
		g.replies[i] = f.take(flow.StageID("T.top", "All"), 2)
	}
	f.check(callee.Stop(f.ctx))
	return g
}

// startCaller's last stage notes whether it can read the files, and returns result.
func (g *repeatingGather) startCaller(result error) *mats.Node {
	node := g.f.node(g.use)
	hostSteps(node, "T.top", step("", gathering("All", "T.file")),
		codegen.GatherStep("All", func(_ noStages, ctx context.Context, f *textFlow, _ []string) (mats.Outcome, error) {
			_, first := f.Attachment("0/file")
			_, second := f.Attachment("1/file")
			outcome, _ := codegen.EndOutcome(f.Stage)
			return outcome, errors.Join(result, note(ctx, f.Tx(), fmt.Sprint(first, second)))
		}))
	g.f.start(node)
	return node
}

// pruneTo deletes released blobs until no more than so many are left.
func (g *repeatingGather) pruneTo(blobs int) {
	g.f.eventually("the spare blobs are gone", func() bool {
		_, err := g.Store.Prune(g.f.ctx, time.Now().Add(time.Hour))
		return err == nil && g.count("data/") <= blobs
	})
}

// wantLeft stops the caller, and checks how many blobs it has not released.
func (g *repeatingGather) wantLeft(caller *mats.Node, blobs int) {
	g.pruneTo(blobs)
	g.f.check(caller.Stop(g.f.ctx))
	g.pruneTo(blobs)
	g.wantBlobs(blobs)
}

func TestRepeatedReplyLosesItsOwnBlobButNotThatOfTheWait(t *testing.T) {
	f := localFabric(t)
	g := newRepeatingGather(f)
	caller := g.startCaller(nil)
	f.publish(g.replies[0][0])
	f.eventually("the reply is stored", func() bool { return f.count("mats_wait_parts") == 1 })
	f.publish(g.replies[0]...)
	g.wantLeft(caller, 3)

	g.startCaller(nil)
	f.publish(g.replies[1]...)
	f.wantNotes("<nil> <nil>")
	g.pruneTo(0)
}

func TestRepeatedReplyLeavesTheBlobsOfADeadLetter(t *testing.T) {
	f := localFabric(t)
	g := newRepeatingGather(f)
	caller := g.startCaller(mats.Refuse(errors.New("not yet")))
	f.publish(g.replies[0][0], g.replies[1][0])
	letter := must(flow.Decode(f.wantDead("T.top", "refused", "1", "not yet").Body))
	f.publish(g.replies[0]...)
	f.publish(g.replies[1]...)
	g.wantLeft(caller, 2)
	for _, key := range flow.BlobKeys(letter.Attachments) {
		must(g.Get(f.ctx, key))
	}
}
