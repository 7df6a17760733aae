package admin_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
)

func (r *rig) awaitOneLetter(box admin.Box) (letters []admin.Letter) {
	r.Helper()
	testserver.Eventually(r, "there is a letter", func() bool {
		listing, _ := r.Browse(r.ctx, box)
		letters = listing.Letters
		return len(letters) == 1
	})
	return letters
}

func TestDeletingALetterFreesItsKeyWhileTheServiceIsDown(t *testing.T) {
	r := withFlows(t)
	bill, box := r.service("Bill"), admin.Box{Endpoint: "Bill.keyed"}
	for _, request := range []string{"a dies", "a second", "a third"} {
		bill.send("keyed", request)
	}
	r.awaitFlows(admin.FlowQuery{}, "a dies: dead", "a second: queued", "a third: queued")
	letters := r.awaitOneLetter(box)
	r.check(r.readKeys(box.Endpoint, letters))
	r.equal(letters[0].Key, "a")
	r.equal(letters[0].KeyState, &admin.KeyState{Held: true, Queued: 2})

	must(r.Mute(r.ctx, box, all))
	box.Muted = true
	testserver.Eventually(t, "the muted letter raises an alert", func() bool {
		overview := must(r.Queues(r.ctx))
		survey := admin.Survey{Overview: overview, KeyAlerts: r.KeyAlerts(r.ctx, overview)}
		return slices.ContainsFunc(survey.Alerts(overview.At), func(a admin.Alert) bool {
			return a.Kind == admin.AlertBlockedKeys && a.Messages == 2 && strings.Contains(a.Text, `behind 1 muted letter, such as that of the key "a"`)
		})
	})

	bill.stop()
	r.wantError(r.ReadKeys(r.ctx, box.Endpoint, letters), admin.ErrNoHost, "Bill.keyed")
	r.equal(must(r.Delete(r.ctx, box, all)).Done, 1)
	bill.start()
	bill.wantNotes("a second", "a third")
	r.awaitFlows(admin.FlowQuery{})
	r.equal(r.browse(admin.Box{Endpoint: box.Endpoint}).Total, 0)
}

func TestTheLetterOfACancelledFlowHoldsNothing(t *testing.T) {
	r := withFlows(t)
	bill, box := r.service("Bill"), admin.Box{Endpoint: "Bill.keyed"}
	bill.send("keyed", "a dies")
	bill.send("keyed", "a awaits inv1")
	letters := r.awaitOneLetter(box)
	r.check(r.cancelFlow(admin.FlowRef{Stage: box.Endpoint, Key: "a"}))
	later := r.awaitFlows(admin.FlowQuery{}, "a awaits inv1: awaiting").Flows[0]
	r.check(r.readKeys(box.Endpoint, letters))
	r.equal(letters[0].KeyState, &admin.KeyState{})

	// Deleting it leaves the key's later flow alone.
	r.equal(must(r.Delete(r.ctx, box, all)).Done, 1)
	bill.send("keyed", "a ends")
	r.awaitFlows(admin.FlowQuery{}, "a awaits inv1: awaiting", "a ends: queued")
	r.check(r.resumeFlow(refTo(later), `{"Amount": 7}`))
	bill.wantNotes("paid 7", "a ends")
}

func TestDeletingACalleesLetterEndsItsCallersWait(t *testing.T) {
	r := withFlows(t)
	bill, box := r.service("Bill"), admin.Box{Endpoint: "Bill.plain"}
	bill.send("keyed", "a calls Bill.plain")
	bill.send("keyed", "a ends")
	r.awaitOneLetter(box)
	r.equal(must(r.Delete(r.ctx, box, all)).Done, 1)
	bill.wantNotes("an operator deleted the dead letter of Bill.plain", "a ends")
}

func TestRetiringACalleeEndsItsCallersWait(t *testing.T) {
	r := withFlows(t)
	bill := r.service("Bill")
	bill.send("keyed", "a calls Gone.charge")
	bill.send("keyed", "a ends")
	// A request that nobody waits for needs no answer.
	r.check(codegen.NewEndpoint[string, string](bill.nodes[0], "Gone.charge").Send(r.ctx, "x", mats.TraceID("alone")))
	testserver.Eventually(t, "the requests are in the queue", func() bool {
		plan, _ := r.PlanRetirement(r.ctx, "Gone.charge")
		return plan.Messages == 2
	})
	must(r.Retire(r.ctx, "Gone.charge", "on-call"))
	bill.wantNotes("an operator retired Gone.charge", "a ends")
}

func TestABlobIsReleasedUnlessTheCancellingMessageCarriesIt(t *testing.T) {
	r := inMemory(t)
	keyed := letter(1, withBlob("carried"))
	keyed.Headers[flow.HeaderKey] = "a"
	r.bury(keyed, letter(2, withBlob("dropped"), func(e *flow.Envelope, _ *flow.Cause) { e.Turn = &flow.Turn{Key: "b"} }))
	released, _ := r.raw.Listen(releasedQueue, 10)
	r.equal(must(r.Delete(r.ctx, dead, all)).Done, 2)
	r.equal(r.nextReleased(released), []string{"dropped"})
}
