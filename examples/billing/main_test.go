package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/matstest"
)

func Example() {
	if err := run(context.Background(), 0, tellStory); err != nil {
		log.Fatal(err)
	}
	// Output:
	// bakery signs up: 202
	//     sleeping, with Billing.subscribe:Renew due on day 30; cents paid: [500]
	// bakery signs up again: 409 already subscribed
	//     sleeping, with Billing.subscribe:Renew due on day 30; cents paid: [500]
	// bakery changes its plan: 202
	//     sleeping, with Billing.subscribe:Renew due on day 30; cents paid: [500]
	// bakery cancels: 202
	//     not subscribed; cents paid: [500]
	// bakery rejoins: 202
	//     sleeping, with Billing.subscribe:Renew due on day 30; cents paid: [500]
	// garage signs up with a bad card: 202
	//     sleeping, with Billing.subscribe:Retry due on day 1; cents paid: []
}

// A world is the service and its provider, on a clock that the test moves. A dead letter fails
// the test.
type world struct {
	*matstest.Fabric
	t        *testing.T
	node     *mats.Node
	provider *provider
	url      string
}

func newWorld(t *testing.T, options ...matstest.Option) *world {
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	f := matstest.New(t, options...)
	w := &world{f, t, f.Node("billing", matstest.Schema(schema)), newProvider(server.URL+"/webhook", f.Now), server.URL}
	mux.Handle("/", host(w.node, w.provider, f.Now))
	f.Start()
	return w
}

// request does not wait for the flows.
func (w *world) request(method, target string, want int) string {
	w.t.Helper()
	code, body, err := fetch(w.t.Context(), method, w.url+"/subscriptions/"+target)
	if err != nil || code != want {
		w.t.Fatalf("%s %s: got %d %q and %v, want %d", method, target, code, body, err, want)
	}
	return body
}

func (w *world) do(method, target string) {
	w.t.Helper()
	w.request(method, target, http.StatusAccepted)
	w.Settle()
}

// wantPaid checks both what the provider has taken and what the service has booked.
func (w *world) wantPaid(customer string, cents ...int) {
	w.t.Helper()
	var booked []int
	if err := w.DB("billing").Select(&booked, `SELECT cents FROM charges WHERE customer = $1 ORDER BY paid_until`, customer); err != nil {
		w.t.Fatal(err)
	}
	if taken := w.provider.statement(customer); !cmp.Equal(taken, cents) || !cmp.Equal(booked, cents) {
		w.t.Errorf("%s has paid %v, and %v is booked; want %v", customer, taken, booked, cents)
	}
}

func (w *world) wantSleeping(customer, stage string, d time.Duration) {
	w.t.Helper()
	var s mats.Status
	err := json.Unmarshal([]byte(w.request("GET", customer, http.StatusOK)), &s)
	if err != nil || s.Activity != mats.Sleeping || s.Stage != "Billing.subscribe:"+stage || s.Due.Sub(w.Now()) != d {
		w.t.Errorf("got %+v and %v, want %s in %v", s, err, stage, d)
	}
}

func TestRenewsMonthlyAndSaysWhen(t *testing.T) {
	w := newWorld(t, matstest.Rerun())
	w.request("GET", "bakery", http.StatusNotFound)
	w.do("POST", "bakery?plan=basic")
	w.Advance(month + 10*day)
	w.wantSleeping("bakery", "Renew", 20*day)
	w.do("PUT", "bakery?plan=pro")
	w.Advance(2 * month)
	w.wantPaid("bakery", 500, 500, 1500, 1500)
}

func TestDunningGivesUpUnlessTheCardRecovers(t *testing.T) {
	w := newWorld(t)
	for _, customer := range []string{"bakery", "garage"} {
		w.provider.decline(customer, true)
		w.do("POST", customer+"?plan=basic")
	}
	for _, pause := range []time.Duration{day, 3 * day} {
		w.wantSleeping("garage", "Retry", pause)
		w.Advance(pause)
	}
	w.provider.decline("bakery", false)
	w.Advance(7 * day)
	w.wantSleeping("bakery", "Renew", month)
	w.wantPaid("bakery", 500)
	w.request("GET", "garage", http.StatusNotFound)
	w.wantPaid("garage")
}

func TestCancelStopsTheCharges(t *testing.T) {
	w := newWorld(t)
	w.do("POST", "bakery?plan=basic")
	w.do("DELETE", "bakery")
	w.Advance(12 * month)
	w.wantPaid("bakery", 500)
	w.request("DELETE", "bakery", http.StatusNotFound)
}

func TestCustomerWhoCancelsAndRejoinsIsChargedOnce(t *testing.T) {
	w := newWorld(t)
	w.do("POST", "bakery?plan=basic")
	w.Advance(10 * day)
	w.do("DELETE", "bakery")
	w.do("POST", "bakery?plan=basic")
	w.wantPaid("bakery", 500)
	w.Advance(20 * day)
	w.wantPaid("bakery", 500, 500)
	if got := len(matstest.Sent(w.Fabric, NewBillingClient(w.node).Collect)); got != 3 {
		t.Errorf("payment was asked for %d times, want 3: at each sign-up, and by one timer", got)
	}
}

func TestRejoiningDuringAPaymentIsChargedOnce(t *testing.T) {
	w := newWorld(t)
	if err := w.node.Pause(t.Context(), "Provider.charge"); err != nil {
		t.Fatal(err)
	}
	w.do("POST", "bakery?plan=basic")
	w.do("DELETE", "bakery")
	w.do("POST", "bakery?plan=basic")
	if err := w.node.Resume(t.Context(), "Provider.charge"); err != nil {
		t.Fatal(err)
	}
	w.Settle()
	w.wantPaid("bakery", 500)
	w.wantSleeping("bakery", "Renew", month)
}

func TestSecondSubscriptionIsRefused(t *testing.T) {
	w := newWorld(t)
	w.do("POST", "bakery?plan=basic")
	w.request("POST", "bakery?plan=pro", http.StatusConflict)
	// This is a sign-up that has passed the handler's look at the status.
	if err := NewBillingClient(w.node).Subscribe.Send(t.Context(), Account{Customer: "bakery"}); err != nil {
		t.Fatal(err)
	}
	w.Settle()
	w.do("DELETE", "bakery")
	w.Advance(month)
	w.wantPaid("bakery", 500)
}

func TestPlanChangesKeepTheirOrder(t *testing.T) {
	w := newWorld(t, matstest.RetryDelays())
	// The first change of each pair fails once, which gives the second time to overtake it.
	w.node.Intercept(mats.Interceptor{Receive: func(ctx context.Context, m *mats.Message) (context.Context, error) {
		if m.Info().Attempt == 1 && strings.Contains(string(m.Data()), "team") {
			return ctx, errors.New("not yet")
		}
		return ctx, nil
	}})
	for i := range 40 {
		w.do("POST", fmt.Sprint(i, "?plan=basic"))
		w.request("PUT", fmt.Sprint(i, "?plan=team"), http.StatusAccepted)
		w.request("PUT", fmt.Sprint(i, "?plan=pro"), http.StatusAccepted)
	}
	w.Advance(time.Minute)
	var onPro int
	if err := w.DB("billing").Get(&onPro, `SELECT count(*) FROM plans WHERE plan = 'pro'`); err != nil || onPro != 40 {
		t.Errorf("%d of 40 customers have the plan that they chose last: %v", onPro, err)
	}
}

func TestWebhookMayBeEarlyAndRepeated(t *testing.T) {
	w := newWorld(t)
	w.do("POST", "bakery?plan=basic") // The provider always sends it twice before the flow has parked.
	w.wantPaid("bakery", 500)
	for _, payment := range w.provider.payments {
		if err := w.provider.notify(t.Context(), payment); err != nil {
			t.Errorf("a late repeat: %v", err)
		}
	}
	w.Advance(month - day)
	w.wantPaid("bakery", 500)
	if unclaimed := w.node.Describe().Unclaimed; unclaimed != 0 {
		t.Errorf("%d repeats were taken for early webhooks", unclaimed)
	}
}

func TestRushOfSignUpsKeepsToTheProvidersLimit(t *testing.T) {
	w := newWorld(t, matstest.Patience(5*time.Minute))
	for i := range 200 {
		w.request("POST", fmt.Sprint(i, "?plan=basic"), http.StatusAccepted)
	}
	w.Advance(45 * time.Second)
	for i := range 200 {
		w.wantPaid(strconv.Itoa(i), 500)
	}
	if w.provider.refusals != 0 {
		t.Errorf("the provider refused %d requests", w.provider.refusals)
	}
}

func TestRefusedChargeWaitsAsLongAsItIsTold(t *testing.T) {
	w := newWorld(t, matstest.RetryDelays())
	w.provider.recent = slices.Repeat([]time.Time{w.Now().Add(-time.Second / 2)}, 5) // by another user of the account
	w.do("POST", "bakery?plan=basic")
	w.wantPaid("bakery")
	w.Advance(time.Second / 2)
	w.wantPaid("bakery", 500)
}

func TestBadRequestsAreRefused(t *testing.T) {
	w := newWorld(t)
	w.request("POST", "bakery?plan=gold", http.StatusBadRequest)
	w.request("POST", "%FF?plan=basic", http.StatusBadRequest)
	w.request("POST", strings.Repeat("a", 257)+"?plan=basic", http.StatusBadRequest)
	w.request("PUT", "bakery?plan=pro", http.StatusNotFound)
	stranger := newProvider(w.provider.webhookURL, w.Now)
	if err := stranger.notify(t.Context(), Payment{Charge: "ch_1", Paid: true}); err == nil || !strings.Contains(err.Error(), "403") {
		t.Errorf("a webhook without the secret gave %v", err)
	}
}
