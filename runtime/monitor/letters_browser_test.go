package monitor_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

func TestLettersInBrowser(t *testing.T) {
	t.Parallel()
	browser := startChromium(t)
	server := testserver.ManagedRabbit(t)
	for name, c := range map[string]struct {
		system admin.Config
		test   func(context.Context, *testing.T, *rig)
	}{
		"Back while letters arrive": {admin.Config{Broker: memory.New()}, goBackWhileLettersArrive},
		"a cause as it was shown":   {admin.Config{Broker: memory.New()}, reissueACauseAsShown},
		"double submits":            {admin.Config{Broker: memory.New()}, submitEachActionTwice},
		"a long queue":              {admin.Config{Broker: rabbit.New(server.URL()), ManagementURL: server.ManagementURL()}, findALetterFarDown},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.test(browser, t, newRig(t, c.system, anyone).openShop())
		})
	}
}

// deadLetter is a letter of Bank.charge that died so long ago.
func deadLetter(trace, text string, age time.Duration) driver.Message {
	cause := flow.Cause{Stage: "Bank.charge", Reason: flow.ReasonError, Error: text, TraceID: trace, At: time.Now().Add(-age).UnixMilli()}
	return driver.Message{ID: trace, Headers: cause.Headers(nil)}
}

func (r *rig) checkLeft(box admin.Box, want ...string) {
	r.t.Helper()
	var got []string
	r.check(r.client.Walk(r.t.Context(), box, func(l admin.Letter, _ int) { got = append(got, l.TraceID) }))
	if slices.Sort(got); !slices.Equal(got, want) {
		r.t.Errorf("%q are left, want %q", got, want)
	}
}

func tickOf(trace string) string { return fmt.Sprintf(`[aria-label="Select %s"]`, trace) }

func (b tab) back() { b.until(`setTimeout(() => history.back())`) }

func goBackWhileLettersArrive(browser context.Context, t *testing.T, r *rig) {
	r.bury("Bank.charge~dead", deadLetter("mine-1", "no", 3*time.Hour), deadLetter("mine-2", "no", 2*time.Hour), deadLetter("other", "on hold", time.Hour))
	b := openTab(browser, t, r.url+"dead?endpoint=Bank.charge")
	b.click(tickOf("mine-1"))
	b.click(tickOf("mine-2"))
	// Once the page has refreshed its bar, the browser no longer keeps it whole for Back.
	b.until(`(document.addEventListener("refreshed", () => window.refreshed = true), window.refreshed)`)
	b.click(".letters a")
	b.see("h1", "mine-2")
	// These take the places of both, and leave room for only one of them.
	for i := range 4 {
		r.bury("Bank.charge~dead", deadLetter(fmt.Sprint("new-", i), "no", 0))
	}
	b.back()
	b.see("#total", "7")
	b.see("#selected output", "2 selected")
	b.see("#unlisted", "mine-1")
	b.click(`#selected [value=delete]`)
	b.see("h1", "Delete 2 dead letters")
	b.see("#named", "mine-1", "mine-2")
	b.click(`[name=confirmed]`)
	b.see("#did", "2 letters deleted", "mine-1", "mine-2")
	r.checkLeft(bank, "new-0", "new-1", "new-2", "new-3", "other")
	r.checkLogged("action=delete", `flows="[mine-1 mine-2]"`)

	b.back()
	b.see(`[name=confirmed]`, "")
	b.until(`window.sent ??= setTimeout(() => document.querySelector("[name=confirmed]").click())`) // chromedp cannot click a page that was kept
	b.see("#did", "2 letters deleted")
	b.do(chromedp.Navigate(r.url + "actions"))
	b.see("#actions", "mine-1", "mine-2")
	b.until(`document.querySelectorAll("#actions [data-row]").length === 1`)
}

func reissueACauseAsShown(browser context.Context, t *testing.T, r *rig) {
	kill := func(n, status int) {
		for i := range n {
			r.kill(order{fmt.Sprint(status, "-", i), fmt.Sprint("answered ", status)})
		}
	}
	b := openTab(browser, t, r.url)
	for _, shown := range []int{3, 7} { // the page lists each of 3, and only some of 7
		r.mended.Store(false)
		r.kill(order{"other", "on hold"})
		kill(shown, 503)
		b.do(chromedp.Navigate(r.url + "dead?endpoint=Bank.charge"))
		b.see(".cause", "answered 503", fmt.Sprint("Reissue ", shown))
		kill(2, 402)
		r.mended.Store(true)
		b.click(`.cause [value=reissue]`)
		if shown == 7 {
			b.see(".confirm", "Reissue 7 dead letters", "answered 503", "503-6")
			b.click(`[name=confirmed]`)
		}
		b.see("#did", fmt.Sprint(shown, " letters reissued"))
		r.checkLeft(bank, "402-0", "402-1", "other")
		_, err := r.client.Delete(t.Context(), bank, admin.Action{All: true})
		r.check(err)
	}
}

// submitTwice is a double click whose first half the monitor has answered in vain.
func (b tab) submitTwice(button string) {
	b.t.Helper()
	b.see(button, "")
	b.until(fmt.Sprintf(`(button => window.sent ??= fetch(button.form.getAttribute("action"), {method: "POST", body: new URLSearchParams(new FormData(button.form, button))})
		.then(() => button.click()))(document.querySelector(%q))`, button))
}

func submitEachActionTwice(browser context.Context, t *testing.T, r *rig) {
	r.kill(order{"o1", "no"}, order{"o2", "no"}, order{"o3", "no"})
	r.mended.Store(true)
	b, actions := openTab(browser, t, r.url), 0
	// twice clicks all but the last button once.
	twice := func(path, outcome string, buttons ...string) {
		t.Helper()
		b.do(chromedp.Navigate(r.url + path))
		for _, button := range buttons[:len(buttons)-1] {
			b.click(button)
		}
		b.submitTwice(buttons[len(buttons)-1])
		b.see("#did", outcome)
		actions++
		if got := strings.Count(r.do("actions", nil).html, "<tr data-row>"); got != actions {
			t.Fatalf("after %q, there are %d actions, want %d", outcome, got, actions)
		}
	}
	const dead, yes = "dead?endpoint=Bank.charge", "[name=confirmed]"
	twice(dead, "1 letter reissued", tickOf("o1"), "#selected [value=reissue]")
	twice(dead, "1 letter muted", tickOf("o2"), "#selected [value=mute]", yes)
	twice(dead+"&muted=1", "1 letter unmuted", ".cause [value=unmute]")
	twice(dead, "1 letter reissued", ".letters a", "button.primary[value=reissue]")
	twice(dead, "1 letter deleted", "#all [value=delete]", yes)

	old := forged(t, "old")
	old.Headers = deadLetter("old", "no", 8*24*time.Hour).Headers
	r.bury("Bank.charge~dead", old)
	twice(dead, "1 letter reissued", ".cause [value=force]", yes)

	r.bury("Mail.thank", driver.Message{}, driver.Message{})
	twice("retire?endpoint=Mail.thank", "2 messages deleted", yes)
	twice("endpoint?id=Bank.charge", "Pause Bank.charge", "button[value=pause]")
	twice("endpoint?id=Bank.charge", "Resume Bank.charge", "button[value=resume]")

	r.bury("Bank.charge~dead", deadLetter("held", "no", 0))
	b.do(chromedp.Navigate(r.url + dead))
	b.click("#all [value=delete]")
	b.see(yes, "")
	release := r.hold()
	b.click(yes)
	b.see("#progress", "Waiting for the letters")
	b.submitTwice(`[action=stop] button`)
	b.see("#did", "Stopped. 0 letters deleted")
	release()
	r.checkLeft(bank, "held")
}

func findALetterFarDown(browser context.Context, t *testing.T, r *rig) {
	letters := make([]driver.Message, 3000)
	for i := range letters {
		letters[i] = deadLetter(fmt.Sprintf("%s-%04d", strings.Repeat("long", 40), i), "the issuer is away", time.Duration(len(letters)-i)*time.Second)
	}
	letters[2990] = deadLetter("rare", "a rare cause", 0)
	r.bury("Bank.charge~dead", letters...)
	far := letters[2499].ID
	elsewhere := deadLetter("shop/"+far, "no", 0)
	elsewhere.Headers["mats-muted-by"], elsewhere.Headers["mats-muted-why"] = "oncall", "awaiting Ticket-77"
	r.bury("Shop.place~muted", elsewhere)

	b := openTab(browser, t, r.url+"dead?endpoint=Bank.charge")
	b.see(".cause", "2,999 letters", "a rare cause")
	b.click(".more a")
	b.see(".pager", "Letters 1 to 100 of 2,999")
	for page := 1; page <= 4; page++ {
		b.click("[rel=next]")
		b.see(".pager", fmt.Sprintf("Letters %d01 to", page))
	}
	b.see(".letters tr:last-child a", far)
	b.until(`[...document.querySelectorAll(".letters td.id")].every(cell => cell.scrollWidth <= cell.clientWidth)`)

	// The page holds its letters while others arrive, even if the queue is read again.
	r.bury("Bank.charge~dead", deadLetter("later", "the issuer is away", 0))
	b.do(chromedp.Reload())
	b.see("#read", "1 letter has arrived since")
	b.click("#read a")
	b.see(".pager", "Letters 402 to 501 of 3,000")
	b.see(".letters tr:last-child a", far)

	b.press("/\bLONG-2499\r")
	b.see("main", "1 of 3,001 letters match")

	find := func(text string) {
		b.click("#find input")
		b.press(text + "\r")
	}
	find("long-2499")
	b.reloadUntil(says("#read", "2 letters match"))
	b.see(".cause", "Bank.charge 1 dead letter", "Shop.place 1 muted letter", "Muted by oncall: awaiting Ticket-77")
	b.click(".letters a")
	b.see("#cause", "the issuer is away")
	b.see("h1", far)
	link, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`location.href`))
	r.check(err)
	find("ticket-77")
	b.reloadUntil(says("#read", "1 letter matches"))
	b.see(".letters a", "shop/"+far)

	// Its count stays the same, so only the queue itself can tell.
	_, err = r.client.Delete(t.Context(), bank, admin.Action{IDs: []string{far}})
	r.check(err)
	r.bury("Bank.charge~dead", deadLetter("latest", "the issuer is away", 0))
	r.await(link, "not there any more")
	r.await("dead?endpoint=Bank.charge&q=long-2499", "0 of 3,001 letters match")
}
