package monitor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/control"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/rabbit"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

const allWell = "Nothing needs attention"

func TestAttentionInBrowser(t *testing.T) {
	t.Parallel()
	browser := startChromium(t)
	server := testserver.ManagedRabbit(t)
	for name, test := range map[string]func(tab, *rig){
		"hung":      showHungStages,
		"failing":   showFailingStagesAndRetries,
		"stopped":   showStoppedService,
		"restart":   restartWithoutRed,
		"no report": showReplicasThatDoNotReport,
		"control":   keepControlTarget,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, admin.Config{Broker: rabbit.New(server.URL()), ManagementURL: server.ManagementURL()}, anyone)
			r.shop = r.start("shop", func(*mats.Node) {})
			test(openTab(browser, t, r.url), r)
		})
	}
}

// seeTrouble waits for a line of "Needs attention" that has all the texts, and no green.
func (b tab) seeTrouble(texts ...string) {
	b.t.Helper()
	list, _ := json.Marshal(texts)
	b.until(fmt.Sprintf(`[...document.querySelectorAll("#troubles li")].some(li => %s.every(t => li.textContent.includes(t)))`, list) +
		`&& !document.querySelector("#overview .good")`)
}

func hostWork(node *mats.Node, id string, work func(context.Context) error, options ...mats.HostOption) {
	codegen.HostTerminator(node, id, func(ctx context.Context, _ *mats.Stage, _ order) error { return work(ctx) }, options)
}

func (r *rig) sendMany(endpoint string, n int) {
	r.t.Helper()
	for i := range n {
		r.send(endpoint, order{ID: fmt.Sprint(i)})
	}
}

func showHungStages(b tab, r *rig) {
	held, release := context.WithCancel(r.t.Context())
	hang := func(ctx context.Context) error { <-held.Done(); return ctx.Err() }
	r.start("mail", func(node *mats.Node) {
		patient := mats.TimeLimit(time.Hour)
		hostWork(node, "Mail.one", hang, mats.AtLeastOnce(), patient)
		hostWork(node, "Mail.backlog", hang, mats.AtLeastOnce(), patient, mats.Concurrency(1))
		hostWork(node, "Mail.prefetched", hang, mats.AtLeastOnce(), patient, mats.Concurrency(1), mats.SingleActive())
	})
	r.sendMany("Mail.one", 1)
	r.sendMany("Mail.backlog", 30)
	r.sendMany("Mail.prefetched", 10)
	b.seeTrouble("Hung", "Mail.one", "1 of its 8 workers")
	b.seeTrouble("Hung", "Mail.backlog", "30 messages")
	b.seeTrouble("Hung", "Mail.prefetched", "10 messages")
	if text := b.eval(`document.body.innerText`); strings.Contains(strings.ToLower(text), "no consumer") {
		b.t.Errorf("a busy stage is said to lack a consumer: %s", text)
	}
	release()
	b.see("main", allWell)
}

func showFailingStagesAndRetries(b tab, r *rig) {
	fail := func(context.Context) error { return errors.New("no") }
	later := mats.Retry(mats.RetryPolicy{Delay: time.Hour})
	store, err := sqlite.Open(filepath.Join(r.t.TempDir(), "db"))
	r.check(err)
	r.t.Cleanup(func() { _ = store.Close() })
	for range 2 {
		node, err := mats.New(mats.Config{App: "ledger", Broker: r.broker, Prefix: r.prefix, Store: store, Logger: silent})
		r.check(err)
		hostWork(node, "Ledger.post", fail, later)
		r.t.Cleanup(func() { _ = node.Stop(context.Background()) })
		r.check(node.Start(r.t.Context()))
	}
	r.start("mail", func(node *mats.Node) {
		hostWork(node, "Mail.later", fail, mats.AtLeastOnce(), later)
		hostWork(node, "Mail.send", fail, mats.AtLeastOnce(), mats.Retry(mats.RetryPolicy{Attempts: mats.UntilSuccessful, MaxDelay: 300 * time.Millisecond}))
		hostWork(node, "Mail.decline", func(context.Context) error { return &mats.Failure{Code: "no"} }, mats.AtLeastOnce())
	})
	b.see("main", allWell)

	r.sendMany("Ledger.post", 7)
	b.seeTrouble("Retrying", "Ledger.post", "7 messages wait")
	r.sendMany("Mail.later", 3)
	b.seeTrouble("Retrying", "3 messages wait", "without a database")
	r.sendMany("Mail.send", 1)
	b.seeTrouble("Failing", "Mail.send", "ended in an error")
	b.see("#services .tag.bad", "failing")
	b.see("#services h2", "· 0 handled a second", "errors a second")
	r.sendMany("Mail.decline", 10)
	b.seeTrouble("Failing", "Mail.decline", "10 answered with a failure")
}

func showStoppedService(b tab, r *rig) {
	r.start("mail", func(node *mats.Node) { hostWork(node, "Mail.send", nil, mats.AtLeastOnce()) })
	payments := r.start("payments", r.hostBank)
	b.see("main", allWell)
	r.check(payments.Stop(r.t.Context()))
	b.seeTrouble("Not running", "Bank.charge")

	later := newRig(r.t, admin.Config{Broker: r.broker, Prefix: r.prefix, ManagementURL: testserver.ManagedRabbit(r.t).ManagementURL()}, anyone)
	for _, query := range []string{"", "?q=payments", "?q=mail"} {
		b.do(chromedp.Navigate(later.url + query))
		b.seeTrouble("Not running", "Bank.charge")
	}

	b.click("#troubles a")
	b.click("#unhosted button")
	b.post("[name=confirmed]")
	b.click("[name=confirmed]")
	b.see("#did", "5 queues and 0 messages deleted")
	if actions := later.do("actions", nil).text(); strings.Count(actions, "Retire Bank.charge") != 1 {
		b.t.Errorf("a form that was posted twice led to: %s", actions)
	}
	b.click(`#nav [href="./"]`)
	b.see("main", allWell)
}

// post is the first half of a double click on a button, which a browser may drop.
func (b tab) post(button string) {
	b.t.Helper()
	b.see(button, "")
	b.eval(fmt.Sprintf(`(b => fetch(b.form.getAttribute("action"), {method: "POST", body: new URLSearchParams(new FormData(b.form, b))})
		.then(() => window.posted = true))(document.querySelector(%q))`, button))
	b.until(`window.posted`)
}

// impersonate answers for a replica that hosts Bank.charge, until it is told to stop.
func (r *rig) impersonate(app, trouble string) (stop func()) {
	conn, err := r.broker.Connect(r.t.Context(), driver.Client{Name: app, Prefix: r.prefix, Logger: silent})
	r.check(err)
	commands := make(chan driver.Delivery)
	_, err = conn.Consume(r.t.Context(), driver.Source{Queue: driver.Queue{Name: app + "~listens.1", Kind: driver.Private}, Topic: flow.ControlTopic, Prefetch: 10}, commands)
	r.check(err)
	// These are all the fields that the first release would give.
	description := fmt.Appendf(nil, `{"trouble":%q,"stages":[{"id":"Bank.charge","endpoint":"Bank.charge","concurrency":8,"batch":1}]}`, trouble)
	ctx, stop := context.WithCancel(r.t.Context())
	go func() {
		defer conn.Close(context.Background())
		for {
			select {
			case d := <-commands:
				var command control.Command
				_ = json.Unmarshal(d.Body, &command)
				body, _ := json.Marshal(control.Answer{Command: command.ID, App: app, Replica: app + "-1", Description: description})
				conn.Publish(ctx, driver.Message{To: driver.Queue{Name: command.ReplyTo, Kind: driver.Private}, Body: body}, func(error) {})
				d.Ack()
			case <-ctx.Done():
				return
			}
		}
	}()
	return stop
}

func restartWithoutRed(b tab, r *rig) {
	// After 30 seconds, which a busy machine may take, an absence is rightly red.
	b.eval(`window.end = performance.now() + 30_000`)
	b.eval(`new MutationObserver(() => window.red ??= performance.now() > window.end ? "" : document.querySelector("main .bad:not([hidden])")?.parentElement.innerText)
		.observe(document.body, {subtree: true, childList: true, attributes: true})`)
	first := r.start("bank", r.hostBank)
	b.see("main", allWell)
	r.check(first.Stop(r.t.Context()))
	r.sendMany("Bank.charge", 2)
	b.seeTrouble("No consumer", "Bank.charge")
	stop := r.impersonate("starting", mats.ErrNotRunning.Error())
	b.see("#replicas", "starting-1")
	r.start("bank", r.hostBank)
	stop()
	b.see("main", allWell)
	if red := b.eval(`window.red ?? ""`); red != "" {
		b.t.Errorf("a restart showed in red: %s", red)
	}

	b.eval(`window.fetch = () => Promise.reject()`)
	b.until(`!document.getElementById("lost").hidden && !document.querySelector("#overview .good")?.checkVisibility()`)
}

func showReplicasThatDoNotReport(b tab, r *rig) {
	r.start("bank", r.hostBank)
	b.see("main", allWell)
	stop := r.impersonate("released", "")
	b.seeTrouble("Unknown", "released", "first release")
	stop()

	conn, err := r.broker.Connect(r.t.Context(), driver.Client{Name: "frozen", Prefix: r.prefix, Logger: silent})
	r.check(err)
	_, err = conn.Consume(r.t.Context(), driver.Source{Queue: driver.Queue{Name: "Bank.charge"}, Prefetch: 1}, make(chan driver.Delivery))
	r.check(err)
	b.seeTrouble("Not answering", "Bank.charge", "1 other does")
	r.check(conn.Close(r.t.Context()))

	var broken atomic.Bool
	management := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !broken.Load() {
			fmt.Fprintf(w, `[{"name": "%sBank.charge"}, {"name": "%[1]sBank.charge~dead"}]`, r.prefix)
		}
	}))
	r.t.Cleanup(management.Close)
	blind := newRig(r.t, admin.Config{Broker: r.broker, Prefix: r.prefix, ManagementURL: management.URL}, anyone)
	b.do(chromedp.Navigate(blind.url))
	b.seeTrouble("Unknown", "no count for 2 queues")
	b.until(`![...document.querySelectorAll("#services td")].some(td => td.textContent === "0")`)
	b.click(`#nav [href=dead]`)
	b.see("#boxes", "gives no count", "Bank.charge")
	b.until(`!document.querySelector("#boxes .good")`)

	broken.Store(true)
	b.do(chromedp.Navigate(blind.url))
	b.seeTrouble("Unknown", "queues have not been looked at")
}

func keepControlTarget(b tab, r *rig) {
	r.openShop()
	b.do(chromedp.Navigate(r.url + "endpoint?id=Shop.place"))
	choose := func(name, value string) {
		b.t.Helper()
		b.until(fmt.Sprintf(`document.querySelector('[name=%s] [value="%s"]')`, name, value))
		b.eval(fmt.Sprintf(`(s => { s.value = %q; s.dispatchEvent(new Event("change")) })(document.querySelector("[name=%s]"))`, value, name))
	}
	wantChoice := func(want string) {
		b.t.Helper()
		if got := b.eval(`[...document.querySelectorAll(".control select")].map(s => s.value)`); got != want {
			b.t.Fatalf("the form has chosen %q, want %q", got, want)
		}
	}
	first := r.shop.Describe().Replica
	choose("target", "Shop.place:Charge")
	choose("node", first)
	chosen := "Shop.place:Charge," + first

	b.post(`button[value=pause]`)
	b.see("#hosts", "paused")
	b.click(`button[value=pause]`)
	b.see("#did", "Pause Shop.place:Charge on "+first)
	wantChoice(chosen)
	if actions := r.do("actions", nil).text(); strings.Count(actions, "Pause Shop.place") != 1 {
		b.t.Errorf("a form that was posted twice led to: %s", actions)
	}
	b.click(`button[value=resume]`)
	b.see("#did", "Resume Shop.place:Charge on "+first)
	wantChoice(chosen)

	b.eval(`window.loaded = true`)
	gone := r.shop
	second := r.openShop().shop.Describe().Replica
	b.see("[name=node] option", second)
	wantChoice(chosen)
	r.check(gone.Stop(r.t.Context()))
	b.see("[name=node] option", first+" (not answering)")
	wantChoice(chosen)
	choose("node", second)
	b.until(fmt.Sprintf(`window.loaded && !document.querySelector("[name=node]").textContent.includes(%q)`, first))
	wantChoice("Shop.place:Charge," + second)
}
