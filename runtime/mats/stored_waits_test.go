package mats_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
)

// hostParkers hosts the endpoints whose flows are parked in testdata/v2.
func hostParkers(node *mats.Node) {
	finish := func(ctx context.Context, f *textFlow, text string) (mats.Outcome, error) {
		tenant, _, _ := mats.Property[string]("tenant").Get(f)
		outcome, _ := codegen.EndOutcome(f.Stage)
		return outcome, note(ctx, f.Tx(), f.TraceID()+" "+tenant+" "+f.State+text)
	}
	hostSteps(node, "T.await",
		step("", func(_ context.Context, f *textFlow, key string) (mats.Outcome, error) {
			f.State = "parked "
			return codegen.AwaitOutcome(f.Stage, "Back", key)
		}),
		step("Back", finish).Timeout(time.Hour).Catch(func(_ noStages, ctx context.Context, f *textFlow, failure *mats.Failure) (mats.Outcome, error) {
			return finish(ctx, f, failure.Code)
		}))
	hostSteps(node, "T.gather", step("", gathering("Back", "T.leaf")),
		codegen.GatherStep("Back", func(_ noStages, ctx context.Context, f *textFlow, replies []string) (mats.Outcome, error) {
			return finish(ctx, f, strings.Join(replies, "+"))
		}))
	hostTerminator(node, "T.file", func(ctx context.Context, s *mats.Stage, _ string) error {
		data, err := s.Attachment("file")
		if err != nil {
			return err
		}
		return note(ctx, s.Tx(), s.TraceID()+" "+string(data))
	})
}

// Like those of version 1, the files in testdata/v2 are never edited. They hold an
// await to resume, one that times out, a gather that has one of two replies, and a
// timer with an attachment.
func TestVersion2TablesWithParkedFlowsStillWork(t *testing.T) {
	t.Parallel()
	for name, open := range stores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFabric(t, memory.New(), open(t))
			f.prefix = "v2."
			f.restore("testdata/v2/" + name + ".sql")
			f.publish(driver.Message{To: driver.Queue{Name: "T.leaf"}, Body: must(os.ReadFile("testdata/v2/" + name + "-branch.msg"))})

			clock := &jumpingClock{}
			node := f.node(in2030(clock))
			hostParkers(node)
			hostFunc(node, "T.leaf", shout)
			f.start(node)
			f.check(codegen.Resume(f.ctx, node, "T.await", "Back", "resumed", "in time", nil))
			clock.jump(2 * time.Hour)
			f.wantNotes("sample[1] north parked in time", "sample[2] north parked timeout", "sample[3] north state FIRST+SECOND", "sample[4] blåbær")
		})
	}
}
