package admin_test

import (
	"testing"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/postgres"
)

// exec runs a statement in the service's database.
func (s *service) exec(statement string) {
	store := must(postgres.Open(s.url))
	defer store.Close()
	must(store.DB().ExecContext(s.ctx, statement))
}

// lose sends a keyed request that never arrives.
func (s *service) lose(request string) {
	store := must(postgres.Open(s.url))
	defer store.Close()
	tx := store.DB().MustBegin()
	s.check(codegen.NewEndpoint[string, string](s.nodes[0], s.app+".keyed", customer).Send(s.ctx, request, mats.InTx(tx)))
	tx.MustExec("DELETE FROM mats_outbox")
	s.check(tx.Commit())
}

func (r *rig) unblockKey(ref admin.FlowRef) error {
	return r.untilHeard(func() error { return r.UnblockKey(r.ctx, ref, "on-call") })
}

func keyedRefTo(f admin.WaitingFlow) admin.FlowRef {
	return admin.FlowRef{Stage: f.Stage, ID: f.ID, Key: f.Key}
}

func TestUnblockingGivesUpOnALostRequestAndKeepsTheOrder(t *testing.T) {
	r := withFlows(t)
	bill := r.service("Bill")
	bill.lose("a lost")
	for _, request := range []string{"a second", "a third", "a fourth"} {
		bill.send("keyed", request)
	}
	r.awaitFlows(admin.FlowQuery{}, "a second: early", "a third: early", "a fourth: early")
	last := r.awaitFlows(admin.FlowQuery{TraceID: "a fourth"}, "a fourth: early").Flows[0]
	if !last.CanUnblock || last.CanCancel || last.AwaitKey == "" {
		t.Errorf("the entry is %+v", last)
	}
	r.wantError(r.cancelFlow(refTo(last)), admin.ErrInvalid, "no live flow")
	r.wantError(r.unblockKey(admin.FlowRef{Stage: last.Stage, ID: last.ID, Key: "b"}), admin.ErrNotFound, "has gone on")

	r.check(r.unblockKey(keyedRefTo(last)))
	bill.wantNotes("a second", "a third", "a fourth")
	r.awaitFlows(admin.FlowQuery{})
	r.wantError(r.unblockKey(keyedRefTo(last)), admin.ErrNotFound, "has gone on")
}

func TestUnblockingFreesOnlyAKeyWhoseFlowIsGone(t *testing.T) {
	r := withFlows(t)
	bill, byKey := r.service("Bill"), admin.FlowQuery{Key: "a", TraceID: "a second"}
	bill.send("keyed", "a awaits inv1")
	bill.send("keyed", "a second")
	r.awaitFlows(admin.FlowQuery{}, "a awaits inv1: awaiting", "a second: queued")
	queued := r.awaitFlows(byKey, "a second: queued").Flows[0]
	r.equal(queued.CanUnblock, false)
	r.wantError(r.unblockKey(keyedRefTo(queued)), admin.ErrNotFound, "only for its turn")

	bill.exec("DELETE FROM mats_waits WHERE activity = 'awaiting'") // A replica of the first release resumes it so.
	r.equal(r.awaitFlows(byKey, "a second: queued").Flows[0].CanUnblock, true)
	r.check(r.unblockKey(keyedRefTo(queued)))
	bill.wantNotes("a second")
}
