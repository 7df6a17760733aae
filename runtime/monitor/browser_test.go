package monitor_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/google/uuid"

	"github.com/matsgen/matsgen/internal/testbrowser"
	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

var startChromium = testbrowser.Start

// A tab is a [testbrowser.Tab], with methods for the monitor's pages.
type tab struct {
	t     *testing.T
	ctx   context.Context
	do    func(steps ...chromedp.Action[chromedp.Void])
	eval  func(expression string) string
	until func(expression string)
	see   func(selector string, texts ...string)
	click func(selector string)
}

func openTab(browser context.Context, t *testing.T, url string) tab {
	t.Helper()
	b := testbrowser.Open(browser, t, url)
	return tab{t, b.Context(), b.Do, b.Eval, b.Until, b.See, b.Click}
}

// reloadUntil is for a page that is rendered once, and leaves out what a slow replica or
// broker has to say. It waits ten seconds on each page, to spare a navigation that has just
// begun. A page that shows progress has to go on by itself.
func (b tab) reloadUntil(expression string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`(%s) || Date.now() > (window.%[2]s ??= Date.now() + 10000) &&
		!document.querySelector("progress") && delete window.%[2]s && location.reload()`, expression, "due"+rand.Text()))
}

// says is the expression for an element that has the text.
func says(selector, text string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%q)].some(e => e.textContent.includes(%q))`, selector, text)
}

func (b tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func TestInBrowser(t *testing.T) {
	t.Parallel()
	browser := startChromium(t)
	server := testserver.ManagedRabbit(t)
	absent := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(absent.Close)
	for _, c := range []struct {
		name, management string
		test             func(context.Context, *testing.T, *rig)
	}{
		{"reissue", server.ManagementURL(), findAndReissue},
		{"bulk by keyboard", server.ManagementURL(), muteAndDeleteByKeyboard},
		{"graph", server.ManagementURL(), watchTraffic},
		{"hostile text", server.ManagementURL(), keepTextAsText},
		{"no management API", absent.URL, reachLettersWithoutListing},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.test(browser, t, newRig(t, admin.Config{Broker: rabbit.New(server.URL()), ManagementURL: c.management}, anyone).openShop())
		})
	}
}

func findAndReissue(browser context.Context, t *testing.T, r *rig) {
	b := openTab(browser, t, r.url)
	b.see("main", "Nothing needs attention")
	r.send("Shop.place", order{"order-1", "the card issuer answered 503"})

	b.click(`#troubles a[href^=dead]`) // it appears without a reload
	b.see(".cause h2", "the card issuer answered 503")
	b.click(".letters a")
	b.see("#cause", "the card issuer answered 503", "refused", "Bank.charge")
	b.see("#data", `"id": "order-1"`)
	b.see("#stack", "Shop.place:Charge", `"orderId": "order-1"`)
	b.see("#path .step.failed", "Bank.charge")
	if _, early := r.finished.Load("order-1"); early {
		t.Fatal("the flow finished before the reissue")
	}

	r.mended.Store(true)
	b.click(`button[value=reissue]`)
	b.see("#did", "1 letter reissued")
	b.see("main", "This endpoint has no dead letters")
	r.awaitFinished("order-1")
	r.checkLogged("action=reissue", "by=on-call", "done=1")
	b.until(`!document.querySelector("#nav .badge")`)
}

func muteAndDeleteByKeyboard(browser context.Context, t *testing.T, r *rig) {
	r.kill(order{"order-2", "no"}, order{"order-3", "no"}, order{"order-4", "no"})
	b := openTab(browser, t, r.url+"dead")
	b.see("#boxes", "Bank.charge")
	b.press("/\bzoo") // chromedp types a key even if the page has taken it
	b.see("#boxes", "No endpoint with dead letters matches “zoo”")
	b.press("\b\b\bbank\x1b")
	b.see("#boxes a", "Bank.charge")
	b.press("j\r")

	b.see(".letters tr:nth-child(3)", "")
	b.see("#selected output", "0 selected")
	b.press("jxjx")
	b.see("#selected output", "2 selected")
	b.click(`#selected [value=mute]`)
	b.until(`document.activeElement.name === "why"`)
	b.press("known\r")
	b.see("#did", "2 letters muted")
	b.see("#total", "1")

	b.click(`#all [value=delete]`)
	b.see("h1", "Delete 1 dead letter of Bank.charge?")
	r.awaitLetters(bank, 1)
	release := r.hold()
	b.click(`[name=confirmed]`)
	b.see("#progress", "Waiting for the letters")
	release()
	b.see("#did", "1 letter deleted")
	if muted := r.awaitLetters(mutedBank, 2); muted[0].Muting.Why != "known" {
		t.Errorf("muted with %+v", muted[0].Muting)
	}
}

// awaitCounting returns once the nodes of the shop have been asked for their traffic.
func (b tab) awaitCounting() { b.see("#about", "counted by 2 replicas") }

func watchTraffic(browser context.Context, t *testing.T, r *rig) {
	b := openTab(browser, t, r.url+"traffic")
	b.awaitCounting()
	r.send("Shop.place", order{ID: "order-5"})
	b.see("#graph .node", "shop", "Shop.place", "Bank.charge", "Shop.place:Charge")

	b.until(`document.querySelectorAll("#graph .edge").length === 3`) // replicas report one by one
	b.until(`window.drawn = document.querySelector("#graph svg")`)
	r.kill(order{"order-6", "no"})
	b.see("#graph .edge.bad", "1 dead", "2 · ")
	b.until(`window.drawn === document.querySelector("#graph svg")`) // the shape is the same

	b.click(`#graph a[href="endpoint?id=Bank.charge"] text`)
	b.click(`button[value=pause]`)
	b.see("#did", "Pause Bank.charge")
	b.see("#hosts", "paused")
	b.click(`button[value=resume]`)
	b.see("#did", "Resume Bank.charge")
	b.see("#hosts", "running")
}

func keepTextAsText(browser context.Context, t *testing.T, r *rig) {
	const markup = `"]; x [label=<</text></svg><img id=evil src=x>`
	b := openTab(browser, t, r.url+"traffic")
	b.awaitCounting()
	r.bury("Bank.charge", forged(t, markup))
	b.see("#graph .node text", markup)
	b.until(`!document.getElementById("evil")`)

	r.awaitLetters(bank, 1)
	b.do(chromedp.Navigate(r.url + "dead?endpoint=Bank.charge"))
	b.see(".cause h2", markup+`\u202e`)
	b.click(".letters a")
	b.see("h1", markup)
	b.see("#cause", markup)
	b.see("#path .lane", markup)
	b.until(`!document.getElementById("evil")`)
}

// forged is an order that no client would send, with text in every place that it can be.
func forged(t *testing.T, text string) driver.Message {
	data, _ := json.Marshal(order{text, text + "\u202e"})
	body, err := flow.Encode(&flow.Envelope{
		Version: flow.Version, ID: uuid.New(), To: "Bank.charge", From: text, Payload: flow.Payload{Data: data}, Properties: map[string]json.RawMessage{text: data},
		Flow: flow.Identity{ID: uuid.New(), TraceID: text, App: text, AppVersion: text, Initiator: text},
	})
	if err != nil {
		t.Fatal(err)
	}
	return driver.Message{ID: text, Body: body}
}

func reachLettersWithoutListing(browser context.Context, t *testing.T, r *rig) {
	r.kill(order{"order-7", "card declined"})
	b := openTab(browser, t, r.url)
	b.see("#no-listing", "rabbitmq-plugins enable rabbitmq_management")
	b.click(`#services a[href="dead?endpoint=Bank.charge"]`)
	b.see(".cause h2", "card declined")

	b.click(`#nav [href=dead]`)
	b.click(`.open input`)
	b.press("Bank.charge\r")
	b.see(".cause h2", "card declined")
}
