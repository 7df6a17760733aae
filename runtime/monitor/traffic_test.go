package monitor_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
)

// watchedShop has an app "teller" with one more endpoint, which always fails. Someone
// other than the monitor is watching its traffic.
func watchedShop(t *testing.T, failing string) *rig {
	t.Parallel()
	r := newRig(t, admin.Config{Broker: memory.New()}, anyone).openShop()
	r.start("teller", func(node *mats.Node) {
		codegen.HostFunc(node, failing, func(context.Context, *mats.Stage, order) (string, error) {
			return "", &mats.Failure{Code: "closed"}
		}, noDatabase)
	})
	other := r.client.Watch(t.Context(), 0)
	testserver.Eventually(t, "all replicas count", func() bool { return other.Graph().Replicas == 3 })
	return r
}

func TestTrafficCountsReportsAsDead(t *testing.T) {
	r := watchedShop(t, "Loan.grant")
	r.send("Loan.grant", order{ID: "one"})
	r.send("Loan.grant", order{ID: "two"})
	r.awaitLetters(admin.Box{Endpoint: "Loan.grant"}, 2)
	page := r.await("traffic", "shop Loan.grant 2 ", " 2 0 2 ") // runs; then failed, retried and dead
	if !strings.Contains(page.html, `href="dead?endpoint=Loan.grant">2<`) {
		t.Errorf("Dead does not lead to the two letters: %s", page.text())
	}
}

func TestTrafficIsSinceTheFirstWatcher(t *testing.T) {
	const layout = "2006-01-02 15:04:05 UTC"
	r := watchedShop(t, "Loan.grant")
	counting := time.Now().UTC().Format(layout)
	testserver.Eventually(t, "the next second", func() bool { return time.Now().UTC().Format(layout) > counting })
	const before = "counted by 3 replicas since "
	_, since, _ := strings.Cut(r.await("traffic", before).text(), before)
	if since = since[:len(layout)]; since > counting || since < r.shop.Describe().CreatedAt.UTC().Format(layout) {
		t.Errorf("the page says since %s, but the replicas were counting by %s", since, counting)
	}
}

func TestTrafficFocus(t *testing.T) {
	r := watchedShop(t, "Loan.grant")
	r.send("Shop.place", order{ID: "one"})
	const first, call, reply = "shop Shop.place 1", "Shop.place Bank.charge 1", "Bank.charge Shop.place:Charge 1"
	r.start("frontdesk", func(node *mats.Node) {
		codegen.HostFunc(node, "Desk.ask", func(context.Context, *mats.Stage, order) (string, error) { return "", nil }, noDatabase)
	})
	r.await("traffic", first, call, reply)
	r.await("traffic?focus=Bank.chrage", `named "Bank.chrage"; did you mean "Bank.charge"?`)
	r.await("traffic?focus=frontdeks", `did you mean "frontdesk"?`)
	for focus, want := range map[string][]string{
		"Shop.place:Charge":  {reply},
		"shop.place:start":   {first, call},
		"Shop.place":         {first, call, reply},
		"Bank":               {call, reply},
		"frontdesk":          {"No message has reached or left it"},
		"Loan.grant":         {"No message has reached or left it"},
		"Shop.place:Nothing": {"nothing to focus on"},
	} {
		text := r.await("traffic?focus="+focus, want...).text()
		for _, row := range []string{first, call, reply} {
			if strings.Contains(text, row) && !strings.Contains(strings.Join(want, "|"), row) {
				t.Errorf("the focus on %s shows %s", focus, row)
			}
		}
	}
	r.send("Loan.grant", order{ID: "two"})
	r.await("traffic?focus=teller", "shop Loan.grant 1")
}

func TestTrafficFitsAPhoneInBrowser(t *testing.T) {
	const long = "InternationalLoans.grantAfterTheSecondReview"
	r := watchedShop(t, long)
	r.send(long, order{ID: "one"})
	r.send("Shop.place", order{ID: "two"})
	b := openTab(startChromium(t), t, r.url+"traffic")
	b.see("#graph .node", long, "Shop.place:Charge")
	b.do(chromedp.EmulateViewport(360, 740))
	b.until(`innerWidth >= 360 && matchMedia("(max-width: 360px)").matches`)
	hidden, err := chromedp.Run(b.ctx, chromedp.Evaluate[[]string](`[...document.querySelectorAll("#hops :is(th, td):not(.wide-only)")]
		.filter(e => !e.checkVisibility() || e.getBoundingClientRect().right > 360 || e.scrollWidth > e.clientWidth).map(e => e.textContent)`))
	if err != nil || len(hidden) > 0 {
		t.Errorf("these cells are cut or off the screen: %q (%v)", hidden, err)
	}
}
