package admin_test

import (
	"testing"

	"github.com/matsgen/matsgen/runtime/admin"
)

func (r *rig) findFlow(stage, id string) (found admin.WaitingFlow, err error) {
	err = r.untilHeard(func() (err error) {
		found, err = r.FindFlow(r.ctx, stage, id)
		return err
	})
	return found, err
}

func TestAListedFlowIsFoundUntilItMovesOn(t *testing.T) {
	r := withFlows(t)
	bill := r.service("Bill")
	bill.send("keyed", "a awaits inv1")
	bill.send("keyed", "a awaits inv2")
	bill.send("plain", "b awaits inv3")
	r.awaitFlows(admin.FlowQuery{}, "a awaits inv1: awaiting", "a awaits inv2: queued", "b awaits inv3: awaiting")
	keyed := r.awaitFlows(admin.FlowQuery{Key: "inv1"}, "a awaits inv1: awaiting").Flows[0]
	plain := r.awaitFlows(admin.FlowQuery{Key: "inv3"}, "b awaits inv3: awaiting").Flows[0]
	r.equal(must(r.findFlow(plain.Stage, plain.ID)), plain)
	r.equal(must(r.findFlow(keyed.Stage, keyed.ID)).Queued, 1)

	_, err := r.findFlow(plain.Stage, keyed.ID)
	r.wantError(err, admin.ErrNotFound, "moved on")
	r.check(r.cancelFlow(refTo(keyed)))
	r.awaitFlows(admin.FlowQuery{Key: "a"}, "a awaits inv2: awaiting")
	_, err = r.findFlow(keyed.Stage, keyed.ID)
	r.wantError(err, admin.ErrNotFound, "moved on")

	bill.stop()
	_, err = r.FindFlow(r.ctx, plain.Stage, plain.ID)
	r.wantError(err, admin.ErrNoHost, "Bill.plain")
}
