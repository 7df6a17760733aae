package admin_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
)

func TestACalleesLetterShowsItsCallersKey(t *testing.T) {
	r := withFlows(t)
	bill, box := r.service("Bill"), admin.Box{Endpoint: "Bank.plain"}
	r.service("Bank")
	for _, request := range []string{"a calls Bank.plain", "a calls Bank.plain", "a ends"} {
		bill.send("keyed", request)
	}
	r.awaitFlows(admin.FlowQuery{}, "a calls Bank.plain: calling", "a calls Bank.plain: queued", "a ends: queued")
	letters := r.awaitOneLetter(box)
	r.check(r.readKeys(box.Endpoint, letters))
	r.equal(letters[0].Key, "a")
	r.equal(letters[0].KeyState, &admin.KeyState{Held: true, Queued: 2})
	testserver.Eventually(t, "the letter raises an alert", func() bool {
		return slices.ContainsFunc(r.KeyAlerts(r.ctx, must(r.Queues(r.ctx))), func(a admin.Alert) bool {
			return a.Kind == admin.AlertBlockedKeys && a.Endpoint == box.Endpoint && a.Messages == 2 && strings.Contains(a.Text, `the key "a" of Bill.keyed`)
		})
	})

	// The key's next flow has the same stage and trace id, and waits for another letter.
	r.check(r.cancelFlow(admin.FlowRef{Stage: "Bill.keyed", Key: "a"}))
	first := letters[0].ID
	testserver.Eventually(t, "there is a second letter", func() bool {
		listing, _ := r.Browse(r.ctx, box)
		letters = listing.Letters
		return len(letters) == 2
	})
	if letters[0].ID != first {
		slices.Reverse(letters)
	}
	r.check(r.readKeys(box.Endpoint, letters))
	r.equal(letters[0].KeyState, &admin.KeyState{})
	r.equal(letters[1].KeyState, &admin.KeyState{Held: true, Queued: 1})
}
