package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/internal/testbrowser"
	"github.com/matsgen/matsgen/internal/testserver"
)

// A visit is one customer's tab, behind a proxy of its own.
type visit struct {
	cluster
	t        *testing.T
	customer string
	proxy    *proxy
	page     page
}

// visit returns when the page has loaded, so that the next call is that of an order.
func (c cluster) visit(t *testing.T, customer string, to *replica, lifetime time.Duration) *visit {
	v := &visit{cluster: c, t: t, customer: customer, proxy: newProxy(t, to, lifetime)}
	v.page = page{testbrowser.Open(c.browser, t, v.proxy.url+"/?customer="+customer)}
	testserver.Eventually(t, "the orders and the products have come", func() bool {
		return len(v.proxy.passed(func(f frame) bool { return f.Type == "reply" })) >= 2
	})
	t.Cleanup(func() {
		if t.Failed() {
			for _, f := range v.proxy.passed(func(frame) bool { return true }) {
				t.Logf("socket %d: %s", f.socket, f.text)
			}
		}
	})
	return v
}

// A heldOrder waits at a lock on a table before each of its steps.
type heldOrder struct {
	*visit
	products, payments *sqlx.Tx
}

// place orders from the page. The order gets no further than its first step until finish.
func (v *visit) place() heldOrder {
	lock := func(table string) *sqlx.Tx {
		tx := v.db.MustBeginTx(v.t.Context(), nil)
		tx.MustExec(`LOCK TABLE ` + table + ` IN SHARE MODE`)
		return tx
	}
	order := heldOrder{v, lock("products"), lock("payments")}
	v.page.order("Tea", "good")
	return order
}

// finish lets each step follow once the bridge has stored the one before, since events may
// overtake each other on their way there. A tab that is away meanwhile can get them only by replay.
func (o heldOrder) finish() {
	o.awaitStored("placed")
	testserver.Require(o.t, o.products.Rollback())
	o.awaitStored("reserved")
	testserver.Require(o.t, o.payments.Rollback())
	o.awaitStored("paid")
}

func (v *visit) awaitStored(step string) {
	testserver.Eventually(v.t, "the bridge has stored the step "+step, func() (stored bool) {
		const query = `SELECT count(*) > 0 FROM mats_socket_events WHERE convert_from(body, 'UTF8') LIKE $1`
		testserver.Require(v.t, v.db.Get(&stored, query, `%"`+v.customer+`"%"`+step+`"]%`))
		return stored
	})
}

func (v *visit) awaitCut() {
	testserver.Eventually(v.t, "the frame to cut at comes", func() bool { return v.proxy.get().cutAt == "" })
	v.awaitClosed()
}

func (v *visit) awaitClosed() {
	testserver.Eventually(v.t, "the socket closes", func() bool { s := v.proxy.get(); return s.closed == s.opened })
	v.page.See("#status", "connecting")
}

func (v *visit) reconnect(to *replica) {
	v.proxy.set(func(s *proxyState) { s.replica = to })
	v.page.See("#status", "connected")
}

func (v *visit) calls(endpoint string) []frame {
	return v.proxy.passed(func(f frame) bool { return f.Type == "call" && f.To == endpoint })
}

func (v *visit) orders() (ids []string) {
	testserver.Require(v.t, v.db.Select(&ids, `SELECT id FROM orders WHERE customer = $1`, v.customer))
	return ids
}

func (v *visit) checkAnsweredOnce() {
	v.page.See("#answer span", "")
	v.page.See("#events", "paid")
	ids := v.orders()
	if len(ids) != 1 {
		v.t.Fatalf("the database has the orders %v, want one", ids)
	}
	id := ids[0][:8]
	if got, want := v.page.texts("#answer"), "Order "+id+" is paid: €4.50."; got != want {
		v.t.Errorf("the page answers %q, want %q", got, want)
	}
	if got, want := v.page.texts("#events li"), fmt.Sprintf("%s paid,%[1]s reserved,%[1]s placed", id); got != want {
		v.t.Errorf("the page got the events %q, newest first; want %q", got, want)
	}
	if gaps := v.proxy.passed(func(f frame) bool { return f.Gap }); len(gaps) > 0 {
		v.t.Errorf("the page was told of a gap: %s", gaps[0].text)
	}
}

func (v *visit) checkSawNothingOf(others []*visit) {
	if calls := v.calls("Shop.place"); !strings.Contains(calls[0].text, "customer-1") {
		v.t.Errorf("the order was to name another customer, but is %s", calls[0].text)
	}
	v.page.Do(chromedp.Reload())
	v.page.See("#orders", "paid")

	var secrets []string
	testserver.Require(v.t, v.db.Select(&secrets, `SELECT id FROM orders WHERE customer <> $1`, v.customer))
	for _, other := range others {
		secrets = append(secrets, other.customer)
	}
	for _, f := range v.proxy.passed(func(f frame) bool { return f.toBrowser }) {
		if slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(f.text, secret) }) {
			v.t.Errorf("%s was sent %s", v.customer, f.text)
		}
	}
}
