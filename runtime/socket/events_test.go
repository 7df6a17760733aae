package socket_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/mysql"
	"github.com/matsgen/matsgen/runtime/postgres"
	"github.com/matsgen/matsgen/runtime/socket/internal/frame"
)

func TestEachUserGetsOnlyTheirEvents(t *testing.T) {
	t.Parallel()
	s := newLocalSystem(t)
	r := s.replica()
	s.tell("all", "earlier")
	s.awaitCount("mats_socket_events", 1)
	first, second := r.signIn("u1"), r.signIn("u2")
	if first.subscribe("").Gap || second.subscribe("").Gap {
		t.Error("a new subscription has a gap")
	}
	s.tell("u1", "private")
	s.check(codegen.NewTopic[map[string]string](s.service, "Shop.news").Publish(t.Context(), map[string]string{"For": "all", "Text": "public", "Added": "secret"}))
	first.expectNews("private", "public")
	second.expectNews("public")

	second.send(frame.In{Type: frame.Unsubscribe, ID: "s"}, "")
	second.send(frame.In{Type: frame.Subscribe, ID: "other", To: "Shop.place"}, "")
	second.expectFailure("other", "not_exposed")
	s.tell("all", "later")
	first.expectNews("later")
	second.place("1", "tea")
	second.expectReply("1", "tea for u2")
}

func TestAFailingFunctionOrEventIsAGap(t *testing.T) {
	t.Parallel()
	s := newLocalSystem(t)
	c := s.replica().signIn("u1")
	c.subscribe("")
	for _, disturb := range []func(){
		func() { s.tell("all", "panic") },
		func() { s.check(codegen.NewTopic[int](s.service, "Shop.news").Publish(t.Context(), 1)) },
		func() { s.store.DB().MustExec(`DELETE FROM mats_socket_events`) },
	} {
		disturb()
		if !c.expect(frame.Subscribed, "s").Gap {
			t.Error("there is no gap")
		}
		s.tell("all", "next")
		c.expectNews("next")
	}
}

func TestASlowClientIsNotBuffered(t *testing.T) {
	t.Parallel()
	s := newLocalSystem(t)
	r := s.replica()
	slow, quick := r.signIn("u1"), r.signIn("u2")
	slow.subscribe("")
	quick.subscribe("")
	// These are more than the connection's buffers hold.
	large := strings.Repeat("x", 1<<20)
	for range 8 {
		s.tell("u1", large)
	}
	s.tell("all", "last")
	quick.expectNews("last")
	testserver.Eventually(t, "the slow client to be dropped", func() bool {
		return slow.conn.Write(t.Context(), websocket.MessageText, []byte(`{"type":"forget","id":"1"}`)) != nil
	})
}

// TestEveryDatabase runs each of the bridge's statements.
func TestEveryDatabase(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) *system{
		"sqlite": func(t *testing.T) *system { return newLocalSystem(t) },
		"postgres": func(t *testing.T) *system {
			store, err := postgres.Open(testserver.Postgres(t))
			return systemOn(t, store, err)
		},
		"mysql": func(t *testing.T) *system {
			store, err := mysql.Open(testserver.MySQL(t))
			return systemOn(t, store, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			replayAndPrune(t, open(t))
		})
	}
}

func systemOn(t *testing.T, store interface {
	driver.Database
	Close() error
}, err error) *system {
	testserver.Require(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return newSystem(t, memory.New(), store)
}

func replayAndPrune(t *testing.T, s *system) {
	a := s.replica()
	c := a.signIn("u1")
	start := c.subscribe("").Cursor
	c.place("1", "tea")
	c.expectReply("1", "tea for u1")
	s.tell("u1", "0")
	cursor := c.expectNews("0")
	s.awaitCount("mats_socket_replies", 1)
	s.check(a.node.Stop(t.Context()))

	var missed []string
	for i := range 70 {
		missed = append(missed, fmt.Sprint(i+1))
	}
	s.tell("u2", "another's")
	s.tell("u1", missed...)
	b := s.replica()
	c = b.signIn("u1")
	c.send(frame.In{Type: frame.Await, ID: "1", To: "Shop.place"}, "")
	c.expectReply("1", "tea for u1")
	if c.subscribe(cursor).Gap {
		t.Error("there is a gap within the window")
	}
	c.expectNews(missed...)
	c.place("2", "milk")
	c.expectReply("2", "milk for u1")
	s.awaitCount("mats_socket_replies", 2)

	s.store.DB().MustExec(`UPDATE mats_socket_events SET stored_at = 1 WHERE seq <= 10`)
	var first int64
	s.check(s.store.DB().Get(&first, `SELECT min(stored_at) FROM mats_socket_replies`))
	s.store.DB().MustExec(fmt.Sprint(`UPDATE mats_socket_replies SET stored_at = 1 WHERE stored_at = `, first))
	operator, err := admin.Connect(t.Context(), admin.Config{Broker: s.broker, Prefix: s.prefix, Logger: s.service.Logger()})
	s.check(err)
	defer operator.Close(t.Context())
	_, err = operator.RunSchedule(t.Context(), "web.socket.prune", "test")
	s.check(err)
	s.awaitCount("mats_socket_replies", 1)
	s.awaitCount("mats_socket_events", 72-9)

	fresh := s.replica()
	for _, lost := range []string{start, cursor} {
		if !fresh.signIn("u1").subscribe(lost).Gap {
			t.Errorf("there is no gap after %s, which has been pruned", lost)
		}
	}
	s.check(s.news.Publish(t.Context(), news{"all", "quick"}, mats.NonPersistent()))
	c.expectNews("quick")
}
