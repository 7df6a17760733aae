package monitor_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/monitor"
)

func TestMain(m *testing.M) { testserver.Main(m) }

var silent = slog.New(slog.DiscardHandler)

// A rig is a monitor under a path prefix, and the system that it shows.
type rig struct {
	t      testing.TB
	broker driver.Broker
	prefix string
	client *admin.Client
	log    logBuffer
	// url ends in a slash.
	url string

	shop *mats.Node
	// mended has Bank.charge accept the orders that ask for an error.
	mended atomic.Bool
	// finished holds the ids of the orders whose flows have ended.
	finished sync.Map
}

func anyone(*http.Request, monitor.Action, string) (string, bool) { return "on-call", true }

func newRig(t testing.TB, system admin.Config, authorize monitor.Authorizer) *rig {
	t.Helper()
	r := &rig{t: t, broker: system.Broker, prefix: cmp.Or(system.Prefix, "t"+rand.Text()[:6]+".")}
	logger := slog.New(slog.NewTextHandler(&r.log, nil))
	system.Prefix, system.Logger = r.prefix, logger
	var err error
	r.client, err = admin.Connect(t.Context(), system)
	r.check(err)
	m := monitor.New(r.client, monitor.Config{Authorize: authorize, Hosts: []string{"Ops.example.test:443"}, Logger: logger})
	mux := http.NewServeMux()
	mux.Handle("/ops/mats/", m)
	mux.Handle("/stripped", http.StripPrefix("/stripped", m))
	mux.Handle("/stripped/", http.StripPrefix("/stripped", m))
	server := httptest.NewServer(mux)
	r.url = server.URL + "/ops/mats/"
	t.Cleanup(func() {
		m.Close()
		server.Close()
		_ = r.client.Close(context.Background())
	})
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) start(app string, host func(*mats.Node)) *mats.Node {
	r.t.Helper()
	node, err := mats.New(mats.Config{App: app, Broker: r.broker, Prefix: r.prefix, Logger: silent})
	r.check(err)
	host(node)
	r.t.Cleanup(func() { _ = node.Stop(context.Background()) })
	r.check(node.Start(r.t.Context()))
	return node
}

type order struct {
	ID string `json:"id"`
	// Error is what Bank.charge refuses the order with.
	Error string `json:"error,omitempty"`
}

type placeState struct {
	OrderID string `json:"orderId"`
}

type placeFlow struct {
	*mats.Stage
	State placeState
}

var noDatabase = []mats.HostOption{mats.AtLeastOnce()}

// openShop runs Shop.place, which calls Bank.charge and ends at Shop.place:Charge.
func (r *rig) openShop() *rig {
	r.shop = r.start("shop", func(node *mats.Node) {
		codegen.HostStages(node, "Shop.place", r, noDatabase,
			codegen.StartStep(func(_ *rig, _ context.Context, f *placeFlow, o order) (mats.Outcome, error) {
				f.State.OrderID = o.ID
				return codegen.CallOutcome(f.Stage, "Charge", "Bank.charge", o)
			}),
			codegen.NextStep("Charge", func(_ *rig, _ context.Context, f *placeFlow, _ string) (mats.Outcome, error) {
				r.finished.Store(f.State.OrderID, true)
				return codegen.EndOutcome(f.Stage)
			}))
	})
	r.start("bank", r.hostBank)
	return r
}

func (r *rig) hostBank(node *mats.Node) {
	codegen.HostFunc(node, "Bank.charge", func(_ context.Context, _ *mats.Stage, o order) (string, error) {
		if o.Error != "" && !r.mended.Load() {
			return "", mats.Refuse(errors.New(o.Error))
		}
		return "paid", nil
	}, noDatabase)
}

func (r *rig) send(endpoint string, o order, options ...mats.SendOption) {
	r.t.Helper()
	r.check(codegen.NewEndpoint[order, string](r.shop, endpoint).Send(r.t.Context(), o, append(options, mats.TraceID(o.ID))...))
}

// kill places orders that die, and returns the letters that Bank.charge then has.
func (r *rig) kill(orders ...order) []admin.Letter {
	r.t.Helper()
	before := r.letters(bank).Total
	for _, o := range orders {
		r.send("Shop.place", o)
	}
	return r.awaitLetters(bank, before+len(orders))
}

var (
	bank      = admin.Box{Endpoint: "Bank.charge"}
	mutedBank = admin.Box{Endpoint: "Bank.charge", Muted: true}
)

func (r *rig) letters(box admin.Box) (listing admin.Listing) {
	r.t.Helper()
	testserver.Eventually(r.t, "the box is free", func() bool {
		var err error
		listing, err = r.client.Browse(r.t.Context(), box)
		if errors.Is(err, admin.ErrBusy) {
			return false
		}
		r.check(err)
		return true
	})
	return listing
}

func (r *rig) awaitLetters(box admin.Box, count int) (letters []admin.Letter) {
	r.t.Helper()
	testserver.Eventually(r.t, "the box has its letters", func() bool {
		listing := r.letters(box)
		letters = listing.Letters
		return listing.Total == count && len(letters) == min(count, 1000)
	})
	return letters
}

func (r *rig) awaitFinished(id string) {
	r.t.Helper()
	testserver.Eventually(r.t, id+" has finished", func() bool {
		_, ok := r.finished.Load(id)
		return ok
	})
}

// bury puts a message straight into a queue.
func (r *rig) bury(queue string, messages ...driver.Message) {
	r.t.Helper()
	conn, err := r.broker.Connect(r.t.Context(), driver.Client{Name: "test", Prefix: r.prefix, Logger: silent})
	r.check(err)
	defer conn.Close(context.Background())
	done := make(chan error, len(messages))
	for _, m := range messages {
		m.To = driver.Queue{Name: queue}
		conn.Publish(r.t.Context(), m, func(err error) { done <- err })
	}
	for range messages {
		r.check(<-done)
	}
}

// A response is where a request ended up.
type response struct {
	*http.Response
	html string
}

var (
	tags   = regexp.MustCompile(`<[^>]*>`)
	spaces = regexp.MustCompile(`\s+`)
)

func (p response) text() string {
	return html.UnescapeString(spaces.ReplaceAllString(tags.ReplaceAllString(p.html, " "), " "))
}

// do posts if there is a form. Headers alternate with their values.
func (r *rig) do(path string, form url.Values, headers ...string) response {
	r.t.Helper()
	method := http.MethodGet
	if form != nil {
		method = http.MethodPost
	}
	base, _ := url.Parse(r.url)
	address, err := base.Parse(path)
	r.check(err)
	request, err := http.NewRequestWithContext(r.t.Context(), method, address.String(), strings.NewReader(form.Encode()))
	r.check(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	answer, err := http.DefaultClient.Do(request)
	r.check(err)
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	r.check(err)
	return response{answer, string(body)}
}

// await asks for a page until it has all the texts.
func (r *rig) await(path string, texts ...string) (page response) {
	r.t.Helper()
	found := false
	defer func() {
		if !found {
			r.t.Logf("%s said: %s", path, page.text())
		}
	}()
	testserver.Eventually(r.t, path+" says "+strings.Join(texts, " and "), func() bool {
		page = r.do(path, nil)
		return hasAll(page.text(), texts)
	})
	found = true
	return page
}

// act posts a form, and waits for the action's outcome.
func (r *rig) act(path, form string, outcome ...string) response {
	r.t.Helper()
	page := r.do(path, values(form))
	if page.Request.Method != http.MethodGet {
		r.t.Fatalf("%s started nothing: %s", form, page.text())
	}
	return r.await(page.Request.URL.String(), outcome...)
}

var questionField = regexp.MustCompile(`name="index" value="(\w+)"`)

// ask posts a form that leads to a question, and returns the form that says yes.
func (r *rig) ask(form string, question ...string) string {
	r.t.Helper()
	page := r.act("letters", form, append(question, "Cancel")...)
	return form + "&confirmed=1&once=x&index=" + questionField.FindStringSubmatch(page.html)[1]
}

// steer repeats a command until it has the outcome, since replicas that are slow to
// answer are not waited for.
func (r *rig) steer(form string, outcome ...string) {
	r.t.Helper()
	testserver.Eventually(r.t, form+" gives "+strings.Join(outcome, " and "), func() bool {
		page := r.do("control", values(form))
		for strings.HasSuffix(page.Request.URL.Path, "/progress") && page.StatusCode == http.StatusOK {
			page = r.do(page.Request.URL.String(), nil)
		}
		return hasAll(page.text(), outcome)
	})
}

func values(query string) url.Values {
	form, _ := url.ParseQuery(query)
	return form
}

func hasAll(text string, parts []string) bool {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return false
		}
	}
	return true
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (r *rig) checkLogged(parts ...string) {
	r.t.Helper()
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	for line := range strings.Lines(r.log.text.String()) {
		if hasAll(line, parts) {
			return
		}
	}
	r.t.Errorf("no line of the log has %q:\n%s", parts, &r.log.text)
}
