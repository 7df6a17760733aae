package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/matsgen/matsgen/internal/testserver"
)

// shortLife is the lifetime of the tokens that a test sees expire. It is cut to whole seconds.
const shortLife = 3 * time.Second

// A cluster is two replicas on one broker and one database, and a browser to visit them.
type cluster struct {
	browser       context.Context
	db            *sqlx.DB
	first, second *replica
}

// surviveFaults has one customer after another meet a fault, while yet another looks on.
func surviveFaults(browser context.Context, t *testing.T) {
	database, broker := testserver.Postgres(t), testserver.Rabbit(t).URL()
	db, err := sqlx.Open("pgx", database)
	testserver.Require(t, err)
	t.Cleanup(func() { db.Close() })
	db.MustExec(schema)
	c := cluster{browser, db, startReplica(t, "replica", broker, database), startReplica(t, "replica", broker, database)}

	onlooker := c.visit(t, "onlooker", c.second, time.Hour)
	var visits []*visit
	next := func(t *testing.T, lifetime time.Duration) *visit {
		visits = append(visits, c.visit(t, fmt.Sprint("customer-", len(visits)+1), c.first, lifetime))
		return visits[len(visits)-1]
	}
	run := func(name string, lifetime time.Duration, fault func(*visit)) {
		t.Run(name, func(t *testing.T) {
			v := next(t, lifetime)
			fault(v)
			v.checkAnsweredOnce()
		})
	}
	run("request lost", time.Hour, loseRequest)
	run("acknowledgement lost", time.Hour, loseAcknowledgement)
	run("acknowledgement lost until the order is done", time.Hour, loseAcknowledgementForLong)
	run("reply lost", time.Hour, loseReply)
	run("token refreshed", shortLife, refreshToken)
	run("token expired", shortLife, expireToken)
	t.Run("gap", func(t *testing.T) { missEvents(next(t, time.Hour)) })
	// The onlooker is away for the last order, so that what is replayed to it is checked too.
	onlooker.proxy.set(func(s *proxyState) { s.replica = nil; s.hangUp() })
	run("replica killed", time.Hour, killReplica)
	onlooker.reconnect(c.second)

	// Its own order shows that it is listening, and comes after all that it must not hear.
	onlooker.proxy.set(func(s *proxyState) {
		s.edit = strings.NewReplacer(`{"product"`, `{"customer":"customer-1","product"`).Replace
	})
	onlooker.place().finish()
	onlooker.checkAnsweredOnce()
	onlooker.checkSawNothingOf(visits)

	// A repeat that was slow has had its time by now.
	var counts string
	testserver.Require(t, db.Get(&counts, `SELECT format('%s orders, %s payments, %s sold',
		(SELECT count(*) FROM orders), (SELECT count(*) FROM payments), (SELECT 20 - stock FROM products WHERE name = 'Tea'))`))
	if want := fmt.Sprintf("%d orders, %[1]d payments, %[1]d sold", len(visits)+1); counts != want {
		t.Errorf("the database has %s, want %s", counts, want)
	}
}

func loseRequest(v *visit) {
	v.proxy.set(func(s *proxyState) { s.cutAt = "call" })
	order := v.place()
	v.awaitCut()
	if ids := v.orders(); len(ids) > 0 {
		v.t.Fatalf("the request was to be lost, but there are the orders %v", ids)
	}
	v.reconnect(v.second)
	order.finish()
}

// loseAcknowledgement has the request come again before it has an answer, so that only
// its idempotency key can tell that it is a repeat.
func loseAcknowledgement(v *visit) {
	v.proxy.set(func(s *proxyState) { s.cutAt = "ack" })
	order := v.place()
	v.awaitCut()
	v.awaitStored("placed")
	v.reconnect(v.second)
	testserver.Eventually(v.t, "the repeat is acknowledged", func() bool {
		return len(v.proxy.passed(func(f frame) bool { return f.Type == "ack" && f.socket > 1 })) > 0
	})
	order.finish()
}

func loseAcknowledgementForLong(v *visit) {
	v.proxy.set(func(s *proxyState) { s.cutAt = "ack" })
	order := v.place()
	v.awaitCut()
	order.finish()
	v.reconnect(v.second)
	testserver.Eventually(v.t, "the request is sent again", func() bool { return len(v.calls("Shop.place")) == 2 })
}

func loseReply(v *visit) {
	v.proxy.set(func(s *proxyState) { s.cutAt = "reply" })
	v.place().finish()
	v.awaitCut()
	if answer := v.page.texts("#answer"); answer != "" {
		v.t.Fatalf("the reply was to be lost, but the page says %q", answer)
	}
	v.reconnect(v.second)
}

func refreshToken(v *visit) {
	order := v.place()
	// Under load a refresh may come too late, and then the next socket has its chance.
	testserver.Eventually(v.t, "a socket outlives its first token", func() bool {
		ready := v.proxy.passed(func(f frame) bool { return f.Type == "ready" })
		last := ready[len(ready)-1]
		return slices.ContainsFunc(ready, func(f frame) bool { return f.socket == last.socket && last.at.Sub(f.at) > shortLife })
	})
	order.finish()
}

func expireToken(v *visit) {
	order := v.place()
	v.page.See("#events", "placed")
	v.proxy.set(func(s *proxyState) { s.lifetime, s.replica = 0, nil })
	v.awaitClosed()
	if code := v.proxy.get().closeCode; code != 4408 {
		v.t.Errorf("the socket was closed with %v, want the code for an expired token", code)
	}
	order.finish()
	if shown := v.page.texts("#answer") + v.page.texts("#events li"); strings.Contains(shown, "paid") {
		v.t.Fatalf("without a token, the page got %q", shown)
	}
	v.proxy.set(func(s *proxyState) { s.lifetime = time.Hour })
	v.reconnect(v.second)
}

func killReplica(v *visit) {
	order := v.place()
	v.page.See("#events", "placed")
	v.proxy.set(func(s *proxyState) { s.replica = nil })
	v.first.kill()
	v.awaitClosed()
	order.finish()
	v.reconnect(v.second)
}

// missEvents has the tab come back with a cursor that no replica has, as after a long absence.
func missEvents(v *visit) {
	v.proxy.set(func(s *proxyState) { s.cutAt = "ack" })
	order := v.place()
	v.awaitCut()
	order.finish()
	v.proxy.set(func(s *proxyState) { s.edit = strings.NewReplacer(`"cursor":"`, `"cursor":"gone-`).Replace })
	v.reconnect(v.second)
	v.page.See("#orders", "placedreservedpaid")
	if events := v.page.texts("#events li"); strings.Contains(events, "paid") {
		v.t.Errorf("the last step was to be missed, but the page got %q", events)
	}
}
