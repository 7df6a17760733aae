package mats_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
)

func TestSendsWithOneKeyStartOneFlow(t *testing.T) {
	onEachFabric(t, func(f *fabric) {
		node := f.node()
		first, second := hostNoter(node, "T.first", mats.Concurrency(1)), hostNoter(node, "T.second")
		endpoint := hostFunc(node, "T.shout", shout)
		f.start(node)
		key := mats.IdempotencyKey("order 42")
		for range 2 {
			f.check(first.Send(f.ctx, "keyed", key))
			f.check(node.Transact(f.ctx, func(ctx context.Context, _ mats.Tx) error {
				return errors.Join(first.Send(ctx, "keyed", key), first.Send(ctx, "keyed", key))
			}))
		}
		f.check(second.Send(f.ctx, "other endpoint", key))
		f.check(first.Send(f.ctx, "other key", mats.IdempotencyKey("order 42 ")))
		f.wantNotes("keyed", "other endpoint", "other key")

		f.wantError(first.Send(f.ctx, "", mats.IdempotencyKey("")), "key is empty")
		_, err := endpoint.Call(f.ctx, "x", key)
		f.wantError(err, "use Send or Request")
	})
}

func TestStageKeyDiffersBetweenTwoCallsOfOneEndpoint(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	hostFunc(node, "T.key", func(_ context.Context, s *mats.Stage, _ string) (string, error) { return s.IdempotencyKey(), nil })
	twice := hostSteps(node, "T.twice",
		step("", func(_ context.Context, f *textFlow, _ string) (mats.Outcome, error) {
			return codegen.CallOutcome(f.Stage, "Back", "T.key", "")
		}),
		step("Back", func(_ context.Context, f *textFlow, key string) (mats.Outcome, error) {
			if f.State == "" {
				f.State = key
				return codegen.CallOutcome(f.Stage, "Back", "T.key", "")
			}
			return codegen.ReplyOutcome(f.Stage, f.State+key)
		}))
	f.start(node)
	if keys := must(twice.Call(f.ctx, "")); len(keys) != 72 || keys[:36] == keys[36:] {
		t.Errorf("the keys are %s", keys)
	}
}

func TestAtLeastOnceRepeatsItsSQLButDoesNotForkTheFlow(t *testing.T) {
	f := localFabric(t)
	sender := f.node()
	f.start(sender)
	f.check(codegen.NewEndpoint[string, string](sender, "T.loose").Request(f.ctx, "ran", codegen.NewReplyTo[string]("T.note", "")))
	f.publish(slices.Repeat(f.take("T.loose", 1), 3)...)

	loose := f.node()
	hostFunc(loose, "T.loose", func(ctx context.Context, s *mats.Stage, text string) (string, error) {
		return "replied", note(ctx, s.Tx(), text)
	}, mats.AtLeastOnce())
	f.start(loose)
	f.wantNotes("ran", "ran", "ran")
	f.check(loose.Stop(f.ctx))
	if inbox, outbox := f.count("mats_inbox"), f.count("mats_outbox"); inbox+outbox > 0 {
		t.Errorf("it kept %d inbox keys and %d outbox rows", inbox, outbox)
	}

	strict := f.node()
	noter := hostNoter(strict, "T.note", mats.Concurrency(1))
	f.start(strict)
	f.check(noter.Send(f.ctx, "last"))
	f.wantNotes("ran", "ran", "ran", "replied", "last")
}

func TestKeyHoldsForANonPersistentFlowWhoseFirstStageHasNoEffect(t *testing.T) {
	f := localFabric(t)
	node := f.node()
	hostNoter(node, "T.note", mats.Concurrency(1))
	codegen.HostStages(node, "T.pass", noStages{}, []mats.HostOption{mats.Concurrency(1)},
		step("", func(_ context.Context, f *textFlow, text string) (mats.Outcome, error) {
			return codegen.GotoOutcome(f.Stage, "T.note", text)
		}))
	f.start(node)
	for _, key := range []string{"twice", "twice", "last"} {
		f.check(codegen.NewTerminator[string](node, "T.pass").Send(f.ctx, key, mats.NonPersistent(), mats.IdempotencyKey(key)))
	}
	f.wantNotes("twice", "last")
}
