package monitor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/monitor"
	"github.com/matsgen/matsgen/runtime/rabbit"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

// A plan is the request of Billing.renew. Its flow awaits a payment, unless Then says otherwise.
type plan struct{ Customer, Then string }

type payment struct {
	Cents int    `json:"cents"`
	Note  string `json:"note"`
}

type renewFlow struct {
	*mats.Stage
	State plan
}

var byCustomer = codegen.KeyOf(func(p plan) string { return p.Customer })

// billing is a rig with a service that has a database, a keyed endpoint and a schedule.
type billing struct {
	*rig
	node  *mats.Node
	store *sqlite.Store
	// paid holds the payment of each customer whose flow has ended.
	paid  sync.Map
	ticks atomic.Int32
	// refused holds the actions that nobody may take.
	refused atomic.Pointer[[]monitor.Action]
}

func openBilling(t *testing.T, system admin.Config) *billing {
	s := &billing{}
	s.refuse()
	system.Patience = time.Second // Pages then always have to ask again.
	s.rig = newRig(t, system, func(_ *http.Request, action monitor.Action, _ string) (string, bool) {
		return "on-call", !slices.Contains(*s.refused.Load(), action)
	})
	store, err := sqlite.Open(filepath.Join(t.TempDir(), "db"))
	s.check(err)
	s.store = store
	t.Cleanup(func() { _ = store.Close() })
	s.node, err = mats.New(mats.Config{App: "billing", Broker: s.broker, Prefix: s.prefix, Store: store, Logger: silent})
	s.check(err)
	options := codegen.Keyed([]mats.HostOption{mats.Retry(mats.RetryPolicy{Delay: time.Hour})}, byCustomer)
	codegen.HostStages(s.node, "Billing.renew", s, options,
		codegen.StartStep(func(_ *billing, _ context.Context, f *renewFlow, p plan) (mats.Outcome, error) {
			switch f.State = p; p.Then {
			case "sleep":
				return codegen.NextOutcome(f.Stage, "Charge", 0, mats.After(72*time.Hour))
			case "retry":
				return mats.Outcome{}, errors.New("not now")
			case "die":
				return mats.Outcome{}, mats.Refuse(errors.New("no such plan"))
			}
			return codegen.AwaitOutcome(f.Stage, "Paid", "invoice/"+p.Customer)
		}),
		codegen.NextStep("Charge", func(_ *billing, _ context.Context, f *renewFlow, _ int) (mats.Outcome, error) {
			return codegen.EndOutcome(f.Stage)
		}),
		codegen.AwaitStep("Paid", func(_ *billing, _ context.Context, f *renewFlow, p payment) (mats.Outcome, error) {
			s.paid.Store(f.State.Customer, p)
			return codegen.EndOutcome(f.Stage)
		}))
	hostWork(s.node, "Billing.remind", func(context.Context) error { return errors.New("not now") }, mats.Retry(mats.RetryPolicy{Delay: time.Hour}))
	mats.Schedule(s.node, "Billing.report", "0 3 29 2 *", "Europe/Oslo", func(context.Context, *mats.Stage, time.Time) error {
		s.ticks.Add(1)
		return nil
	})
	t.Cleanup(func() { _ = s.node.Stop(context.Background()) })
	s.check(s.node.Start(t.Context()))
	s.shop = s.node
	return s
}

func (s *billing) refuse(actions ...monitor.Action) { s.refused.Store(&actions) }

// renew sends a request, and waits until its key's flow has the activity and the requests behind it.
func (s *billing) renew(p plan, trace string, activity mats.Activity, queued int) {
	s.t.Helper()
	s.check(codegen.NewTerminator(s.node, "Billing.renew", byCustomer).Send(s.t.Context(), p, mats.TraceID(trace)))
	s.awaitStatus(p.Customer, activity, queued)
}

// awaitStatus takes no activity for a key that is free.
func (s *billing) awaitStatus(key string, activity mats.Activity, queued int) {
	s.t.Helper()
	testserver.Eventually(s.t, fmt.Sprintf("%q is %q with %d queued", key, activity, queued), func() bool {
		status, err := codegen.Status(s.t.Context(), s.node, "Billing.renew", key)
		return (err == nil || errors.Is(err, mats.ErrNotLive)) && status.Activity == activity && status.Queued == queued
	})
}

// fill parks one flow of each kind.
func (s *billing) fill() {
	s.t.Helper()
	s.renew(plan{"customer-41", ""}, "signup-41", mats.Awaiting, 0)
	s.renew(plan{"customer-42", "sleep"}, "signup-42", mats.Sleeping, 0)
	s.renew(plan{"customer-43", "retry"}, "signup-43", mats.Retrying, 0)
	s.renew(plan{"customer-44", "die"}, "signup-44", mats.Dead, 0)
	s.renew(plan{"customer-44", ""}, "upgrade-44", mats.Dead, 1)
	s.sendMany("Billing.remind", 1)
	s.await("flows?endpoint=Billing.remind", "retrying")
}

func (s *billing) wantActions(n int) {
	s.t.Helper()
	if got := strings.Count(s.do("actions", nil).html, "<tr data-row>"); got != n {
		s.t.Errorf("there are %d actions, want %d", got, n)
	}
}

// seeRows waits for a table with a row for each pattern, in their order.
func (b tab) seeRows(patterns ...string) {
	b.t.Helper()
	list, _ := json.Marshal(append([]string{}, patterns...))
	b.reloadUntil(fmt.Sprintf(`!document.querySelector(".gaps") &&
		((rows, want) => rows.length === want.length && want.every((p, i) => new RegExp(p, "s").test(rows[i].textContent)))
		(document.querySelectorAll(".waits tbody tr"), %s)`, list))
}

// openQuestion follows a link to a question about a flow, which its service has to find.
func (b tab) openQuestion(link string) {
	b.t.Helper()
	b.click(link)
	b.reloadUntil(says("#flow", ""))
}

func (b tab) typeIn(selector, keys string) {
	b.t.Helper()
	b.click(selector)
	b.until(fmt.Sprintf(`(document.querySelector(%q).select(), true)`, selector))
	b.press(keys)
}

const (
	cancelLink = `.waits a[href*="action=cancel-flow"]`
	resumeLink = `.waits a[href*="action=resume-flow"]`
	runLink    = `.waits a[href*="action=run-schedule"]`
	confirmed  = "[name=confirmed]"
)

func TestFlowsInBrowser(t *testing.T) {
	t.Parallel()
	browser := startChromium(t)
	server := testserver.ManagedRabbit(t)
	for name, test := range map[string]func(tab, *billing){
		"list and filter": listAndFilterFlows,
		"pages":           pageThroughFlows,
		"search":          searchForFlows,
		"cancel":          cancelAFlow,
		"resume":          resumeAFlow,
		"run now":         runASchedule,
		"no permission":   offerNoChange,
		"hostile text":    keepKeysAsText,
		"dead letter":     deleteALetterThatHoldsAKey,
		"stopped service": nameAStoppedService,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := openBilling(t, admin.Config{Broker: rabbit.New(server.URL()), ManagementURL: server.ManagementURL()})
			test(openTab(browser, t, s.url), s)
		})
	}
}

func listAndFilterFlows(b tab, s *billing) {
	s.fill()
	b.click("#nav [href=flows]")
	b.seeRows(
		"Billing.renew:Paid.*awaiting.*customer-41.*awaits invoice/customer-41.*signup-41.*no limit.*Resume…Cancel…",
		"Billing.renew:Charge.*sleeping.*customer-42.*days from now",
		"retrying.*customer-43.*from now",
		"dead.*customer-44.*1 request waits behind it.*Letter",
		"queued.*customer-44.*upgrade-44",
		"Billing.remind.*retrying.*from now")
	b.do(chromedp.EmulateViewport(360, 740))
	b.until(`[document.documentElement, ...document.querySelectorAll(".panel")].every(e => e.scrollWidth <= e.clientWidth)`)

	b.typeIn("#filter [name=key]", "customer-44\r")
	b.seeRows("signup-44", "upgrade-44")
	b.typeIn("#filter [name=trace]", "upgrade-44\r")
	b.seeRows("upgrade-44")
	b.typeIn("#filter [name=key]", "customer\r")
	b.see(".empty", "")
	b.seeRows()
	b.see(".empty", "No parked flow, timer or retry matches")

	b.do(chromedp.Navigate(s.url + "endpoint?id=Billing.remind"))
	b.click(`#links [href^=flows]`)
	b.seeRows("Billing.remind")
	s.await("flows?endpoint=Billing.renw", `did you mean "Billing.renew"?`)
}

func pageThroughFlows(b tab, s *billing) {
	var want []string
	for i := range admin.DefaultFlowLimit + 2 {
		s.renew(plan{fmt.Sprintf("c%02d", i), ""}, "import", mats.Awaiting, 0)
		want = append(want, "import")
	}
	s.renew(plan{"other", ""}, "signup", mats.Awaiting, 0)
	b.do(chromedp.Navigate(s.url + "flows?trace=import"))
	b.seeRows(want[2:]...)
	const keys = `[...document.querySelectorAll("[data-label=Key] div > a")].map(a => a.textContent).join(" ")`
	seen := strings.Fields(b.eval(keys))
	b.click("[rel=next]")
	b.seeRows(want[:2]...)
	b.until(`!document.querySelector("[rel=next]")`)
	if seen = append(seen, strings.Fields(b.eval(keys))...); len(slices.Compact(slices.Sorted(slices.Values(seen)))) != len(want) {
		s.t.Errorf("the pages have %v", seen)
	}
	b.click("[rel=first]")
	b.seeRows(want[2:]...)
}

func searchForFlows(b tab, s *billing) {
	s.fill()
	b.typeIn("#find input", "invoice/customer-41\r")
	b.seeRows("signup-41")
	b.typeIn("#find input", "signup-42\r")
	b.seeRows("customer-42")
	b.typeIn("#find input", "Billing.remind\r")
	b.seeRows("Billing.remind.*retrying")
	b.typeIn("#find input", "REPORT\r")
	b.seeRows("Billing.report.*0 3 29 2")
	b.typeIn("#find input", "customer-44\r")
	b.seeRows("signup-44", "upgrade-44")
	b.reloadUntil(says(".letters", "Key customer-44"))
	b.click("#flow-hits h2 a")
	b.until(`document.querySelector("#filter [name=key]")?.value === "customer-44"`)
}

func cancelAFlow(b tab, s *billing) {
	s.renew(plan{"c1", "sleep"}, "first", mats.Sleeping, 0)
	s.renew(plan{"c1", ""}, "second", mats.Sleeping, 1)
	b.do(chromedp.Navigate(s.url + "flows?key=c1"))
	b.seeRows("first", "second")
	b.openQuestion(cancelLink)
	b.see(".confirm", "Cancel a flow of Billing.renew?", "c1", "first", "for the 1 request that waits behind it")
	question := b.eval("location.href")
	b.typeIn("[name=why]", "asked by mail")
	b.submitTwice(confirmed)
	b.see("#did", "The flow was cancelled", "first")
	b.until(`document.querySelector("#filter [name=key]")?.value === "c1"`)
	s.awaitStatus("c1", mats.Awaiting, 0)
	s.wantActions(1)
	s.checkLogged("command obeyed", "action=cancel-flow", "by=on-call", "key=c1")
	s.checkLogged("action=cancel-flow", `why="asked by mail"`, "trace=first")

	// A page that is out of date spares the key's next flow.
	s.await(question, "has ended or moved on")
	s.act(question, "confirmed=1&once=other", "has ended or moved on")
	s.awaitStatus("c1", mats.Awaiting, 0)
}

func resumeAFlow(b tab, s *billing) {
	s.renew(plan{"c1", ""}, "first", mats.Awaiting, 0)
	b.click("#nav [href=flows]")
	b.seeRows("first")
	b.openQuestion(resumeLink)
	b.see(".confirm", "Resume a flow at Billing.renew:Paid?", "invoice/c1")
	b.typeIn("[name=why]", "paid in cash")
	for _, bad := range [][2]string{{"\r{\"note\": \"j/k x </textarea>\",", "not JSON"}, {`{"cent": 5}`, `unknown field "cent"`}} {
		b.typeIn("textarea", bad[0])
		b.click(confirmed)
		b.see("#did.bad", bad[1])
		if got := b.eval(`document.querySelector("textarea").value + document.querySelector("[name=why]").value`); got != strings.ReplaceAll(bad[0], "\r", "\n")+"paid in cash" {
			s.t.Errorf("after typing %q, the form has %q", bad[0], got)
		}
	}
	b.typeIn("textarea", `{"cents": 500}`)
	b.submitTwice(confirmed)
	b.see("#did.good", "The flow was resumed")
	s.awaitStatus("c1", "", 0)
	if got, _ := s.paid.Load("c1"); got != (payment{Cents: 500}) {
		s.t.Errorf("the stage got %v", got)
	}
	s.wantActions(3)
	s.checkLogged("command obeyed", "action=resume-flow", "by=on-call", "key=invoice/c1")
}

func runASchedule(b tab, s *billing) {
	b.do(chromedp.Navigate(s.url + "schedules"))
	b.seeRows(`Billing.report.*billing.*0 3 29 2 \*.*Europe/Oslo.*from now.*-02-29 02:00`)
	b.click(runLink)
	b.see("h1", "Run Billing.report now?")
	b.submitTwice(confirmed)
	b.see("#did", "A tick was sent")
	testserver.Eventually(s.t, "the schedule has run once", func() bool { return s.ticks.Load() == 1 })
	s.wantActions(1)
	s.checkLogged("command obeyed", "action=run-schedule", "by=on-call")
}

func offerNoChange(b tab, s *billing) {
	s.renew(plan{"c1", ""}, "first", mats.Awaiting, 0)
	s.refuse(monitor.Delete, monitor.Reissue) // All that an older Authorizer could name.
	b.click("#nav [href=flows]")
	b.seeRows("c1")
	b.until(`!document.querySelector(".button")`)
	b.click(".switch [href=schedules]")
	b.seeRows("Billing.report")
	b.until(`!document.querySelector(".button")`)

	s.refuse(monitor.Read)
	b.click("#nav [href=flows]")
	b.reloadUntil(says("#restricted", "may not read"))
	b.seeRows()
	b.typeIn("#find input", "c1\r")
	b.reloadUntil(says("#flow-hits #restricted", "may not read"))
	b.seeRows()
}

func keepKeysAsText(b tab, s *billing) {
	const markup = ` "'><img id=evil src=x>&after=1#%2F+`
	key, trace := markup+"\n\u202e ", "javascript:alert(1)//"+markup
	s.renew(plan{key, ""}, trace, mats.Awaiting, 0)
	s.renew(plan{"other", ""}, "other", mats.Awaiting, 0)
	seeText := func(selector string) {
		b.see(selector, markup+"\n"+`\u202e`, trace)
		b.until(`!document.getElementById("evil")`)
	}
	for _, field := range []string{"trace", "key"} {
		b.do(chromedp.Navigate(s.url + "flows"))
		b.seeRows("evil", "other")
		b.click(`.waits [href^="flows?` + field + `="]`)
		b.seeRows("evil")
		seeText(".waits")
	}
	b.openQuestion(cancelLink)
	seeText("#flow")
	b.click(confirmed)
	b.see("#did", "The flow was cancelled", trace)
	b.see(".empty", "") // A page that still waits has no rows either, and would drop what is typed next.
	b.seeRows()
	if got := b.eval(`new URLSearchParams(location.search).get("key")`); got != key {
		s.t.Errorf("the list is for the key %q, want %q", got, key)
	}
	s.awaitStatus(key, "", 0)

	s.renew(plan{key, "die"}, trace, mats.Dead, 0)
	s.awaitLetters(admin.Box{Endpoint: "Billing.renew"}, 1)
	b.typeIn("#find input", trace+"\r")
	b.see("h1", "Search for")
	b.reloadUntil(says(".letters", "evil"))
	b.seeRows("evil")
	seeText(".waits")
	b.click(".letters a")
	b.see("#key", markup)
	b.click("#key a")
	b.seeRows("evil")
	seeText(".waits")
}

func deleteALetterThatHoldsAKey(b tab, s *billing) {
	s.renew(plan{"c1", "die"}, "first", mats.Dead, 0)
	s.renew(plan{"c1", ""}, "second", mats.Dead, 1)
	s.renew(plan{"c1", ""}, "third", mats.Dead, 2)
	s.awaitLetters(admin.Box{Endpoint: "Billing.renew"}, 1)
	const held = "Key c1: 2 requests wait behind it"
	b.seeTrouble("Blocked keys", "Billing.renew", "2 requests wait behind")
	b.until(`!document.querySelector("#troubles").textContent.includes("c1")`) // Not everyone may read a key.
	b.click("#nav [href=flows]")
	b.seeRows("first", "second", "third")
	b.click(".waits [href^=dead]")
	b.reloadUntil(says(".letters", held))
	b.click(".letters a")
	b.reloadUntil(says("#key", held))
	b.click("[value=delete]")
	b.reloadUntil(says("#named", held))
	b.see("#keyed", "cancels the flow and frees the key")
	b.click(confirmed)
	b.see("#did", "1 letter deleted")
	s.awaitStatus("c1", mats.Awaiting, 1)
}

func nameAStoppedService(b tab, s *billing) {
	s.renew(plan{"c1", ""}, "first", mats.Awaiting, 0)
	s.renew(plan{"c2", "die"}, "second", mats.Dead, 0)
	s.awaitLetters(admin.Box{Endpoint: "Billing.renew"}, 1)
	b.click("#nav [href=flows]")
	b.seeRows("first", "second")
	b.openQuestion(resumeLink)
	b.typeIn("textarea", `{"cents": 1}`)
	s.check(s.node.Stop(s.t.Context()))
	b.click(confirmed)
	b.see("#did.bad", "no replica answers for Billing.renew")
	b.see("textarea", `{"cents": 1}`)

	for _, path := range []string{"flows", "schedules", "search?q=c1"} {
		b.do(chromedp.Navigate(s.url + path))
		b.reloadUntil(says(".gaps", "Billing: No replica answers for"))
		b.see("main", "services that answered")
	}
	b.do(chromedp.Navigate(s.url + "dead?endpoint=Billing.renew"))
	b.see("#keys-unknown", "is not known")
	b.see(".letters", "Key c2")
}

// linkTo returns the first link of a page to the question about an action.
func (s *billing) linkTo(path string, action monitor.Action) string {
	s.t.Helper()
	return html.UnescapeString(regexp.MustCompile(`change\?action=` + string(action) + `[^"]*`).FindString(s.await(path, "Billing.re", "State").html))
}

func TestAnEarlyRequestIsUnblockedFromTheList(t *testing.T) {
	t.Parallel()
	s := openBilling(t, admin.Config{Broker: memory.New()})
	renew, tx := codegen.NewTerminator(s.node, "Billing.renew", byCustomer), s.store.DB().MustBegin()
	s.check(renew.Send(t.Context(), plan{"c1", "lost"}, mats.InTx(tx)))
	tx.MustExec("DELETE FROM mats_outbox")
	s.check(tx.Commit())
	s.check(renew.Send(t.Context(), plan{"c1", ""}))
	s.await("flows", "early", "Unblock…")
	link, yes := s.linkTo("flows", monitor.UnblockKey), values("confirmed=1")
	s.await(link, "only if the earlier request is lost")
	s.refuse(monitor.Reissue)
	if answer := s.do(link, yes); answer.StatusCode != http.StatusForbidden {
		t.Errorf("without Reissue: %s", answer.Status)
	}
	s.refuse()
	s.act(link, "confirmed=1", "The key was unblocked.")
	s.awaitStatus("c1", mats.Awaiting, 0)
}

func TestChangesNeedAllTheirPermissions(t *testing.T) {
	t.Parallel()
	s := openBilling(t, admin.Config{Broker: memory.New()})
	s.renew(plan{"c1", ""}, "first", mats.Awaiting, 0)
	yes := values("confirmed=1&input={}")
	for path, cases := range map[string][][]monitor.Action{
		"flows":     {{monitor.CancelFlow, monitor.Read, monitor.Delete}, {monitor.ResumeFlow, monitor.Read, monitor.Reissue}},
		"schedules": {{monitor.RunSchedule, monitor.Reissue}},
	} {
		for _, needed := range cases {
			link := s.linkTo(path, needed[0])
			for _, lacking := range needed {
				s.refuse(lacking)
				if question, answer := s.do(link, nil), s.do(link, yes); question.StatusCode != http.StatusForbidden || answer.StatusCode != http.StatusForbidden {
					t.Errorf("%s without %s: %s and %s", needed[0], lacking, question.Status, answer.Status)
				}
				s.checkLogged("action refused", "action="+string(lacking), "by=on-call")
			}
			s.refuse()
			if got := s.do(link, yes, "Sec-Fetch-Site", "cross-site"); got.StatusCode != http.StatusForbidden {
				t.Errorf("%s from another site: %s", needed[0], got.Status)
			}
			s.act(link, "input={}", "Go back") // It only leads to the question.
		}
	}
	s.wantActions(0)

	// The permission is for the endpoint that the link names, so the flow must be of that one.
	s.act(strings.Replace(s.linkTo("flows", monitor.CancelFlow), "Billing.renew", "Billing.remind", 1), "confirmed=1", "not found")
	s.awaitStatus("c1", mats.Awaiting, 0)

	s.act(s.linkTo("flows", monitor.ResumeFlow), `confirmed=1&input={"secret":1}`, `unknown field "secret"`)
	s.refuse(monitor.Read)
	if text := s.await("actions", "Resume a flow", "It failed.").text(); strings.Contains(text, "secret") {
		t.Errorf("the input is shown without the permission to read: %s", text)
	}
}

func TestLongInputIsTakenOrKept(t *testing.T) {
	t.Parallel()
	s := openBilling(t, admin.Config{Broker: memory.New()})
	s.renew(plan{"c1", ""}, "first", mats.Awaiting, 0)
	link, note := s.linkTo("flows", monitor.ResumeFlow), strings.Repeat("n", admin.MaxInput)
	if page := s.do(link, url.Values{"confirmed": {"1"}, "input": {`"` + note + `"`}}); !hasAll(page.html, []string{"The input is longer than", note}) {
		t.Errorf("got %s, without the reason or the input", page.Status)
	}
	s.act(link, `confirmed=1&input={"note":"`+note[:200_000]+`"}`, "The flow was resumed")
}

func TestKeysThatDifferInSpacesAreToldApart(t *testing.T) {
	t.Parallel()
	s := openBilling(t, admin.Config{Broker: memory.New()})
	s.renew(plan{"c1", ""}, "first", mats.Awaiting, 0)
	s.renew(plan{"c1 ", ""}, "second", mats.Awaiting, 0)
	s.await("flows?endpoint=Billing.renew:Paid", `"c1 "`, "first")
	s.await("search?q=c1+", `"c1 "`, "second", "without the spaces", "first")
}

func TestADeadFlowWithAShortKeyLeadsToItsOwnLetter(t *testing.T) {
	t.Parallel()
	s := openBilling(t, admin.Config{Broker: memory.New()})
	s.renew(plan{"1", "die"}, "first", mats.Dead, 0)
	s.renew(plan{"12", "die"}, "second", mats.Dead, 0)
	link := regexp.MustCompile(`dead\?endpoint=[^"]*`).FindString(s.await("flows?key=1", "Letter").html)
	s.await(html.UnescapeString(link), "1 of 2 letters", "first")
}
