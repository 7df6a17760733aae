package socket_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/socket"
	"github.com/matsgen/matsgen/runtime/socket/internal/frame"
)

func TestOnlyTheServerShapesARequestAndItsReply(t *testing.T) {
	t.Parallel()
	c := newLocalSystem(t).replica(func(config *socket.Config[string]) {
		config.SendOptions = func(user string) []mats.SendOption { return []mats.SendOption{tenant.With(" of " + user + "'s firm")} }
	}).signIn("u1")
	c.place("1", "tea")
	c.expectReply("1", "tea for u1 of u1's firm")
}

func TestFailuresHaveACodeAndNoInternals(t *testing.T) {
	t.Parallel()
	s := newLocalSystem(t)
	c := s.replica().signIn("u1")
	for _, test := range []struct{ to, body, code, message string }{
		{"Shop.place", `{"Item":"fail sold_out"}`, "sold_out", "said by Shop.place"},
		{"Shop.place", `{"Item":"fail timeout"}`, "timeout", "a step took too long"},
		{"Shop.place", `{"Item":"forbidden"}`, "forbidden", "may not"},
		{"Shop.place", `{"Item":"error"}`, "internal", "could not"},
		{"Shop.place", `{"Item":"nil"}`, "internal", "could not"},
		{"Shop.place", `{"Item":"panic"}`, "internal", "could not"},
		{"Shop.place", `{"Count":1.5}`, "invalid", "field Count"},
		{"Shop.place", `{} {}`, "invalid", "not JSON"},
		{"Shop.place", ``, "invalid", "not JSON"},
		{"Shop.place", `{"Item":"garbled"}`, "invalid", "holds a value that cannot be sent"},
		{"Shop.restock", `{"Item":""}`, "invalid", "the request's key is empty"},
		{"Shop.restock", `{"Item":"a\u0000"}`, "invalid", "key must be valid UTF-8 without NUL"},
		{"Shop.restock", `{"Item":"` + strings.Repeat("k", 257) + `"}`, "invalid", "key takes 257 bytes, and the limit is 256"},
		{"Shop.news", `{}`, "not_exposed", "not offer"},
		{"web.socket.reply", `{}`, "not_exposed", "not offer"},
	} {
		id := test.code + fmt.Sprint(len(test.body))
		c.send(frame.In{Type: frame.Call, ID: id, To: test.to}, test.body)
		if f := c.expectFailure(id, test.code); !strings.Contains(f.Message, test.message) || f.Uncertain != (f.Code == mats.CodeTimeout) {
			t.Errorf("%s got %s", test.body, show(f))
		}
	}
	if n := s.count("orders"); n != 0 {
		t.Errorf("%d orders were placed", n)
	}
}

func TestARepeatTakesEffectOnceAndIsAnsweredAnywhere(t *testing.T) {
	t.Parallel()
	s := newLocalSystem(t)
	a, b := s.replica(), s.replica()
	s.check(s.service.Pause(t.Context(), "Shop.place"))
	first := a.signIn("u1")
	first.place("1", "tea")
	first.expect(frame.Ack, "1")

	again := placing("1")
	again.Again = true
	second, third := b.signIn("u1"), a.signIn("u1") // The first stays open, as a dead one may seem to.
	second.send(again, `{"Item":"tea"}`)
	second.expect(frame.Ack, "1")
	third.send(frame.In{Type: frame.Await, ID: "1", To: "Shop.place"}, "")
	s.check(s.service.Resume(t.Context(), "Shop.place"))
	for _, c := range []client{first, second, third} {
		c.expectReply("1", "tea for u1")
	}
	second.place("2", "milk")
	second.expectReply("2", "milk for u1")
	if n := s.count("orders WHERE item = 'tea'"); n != 1 {
		t.Errorf("the order was placed %d times", n)
	}
}

func TestAnAnsweredRepeatIsNotAuthorisedAgain(t *testing.T) {
	t.Parallel()
	s := newLocalSystem(t)
	first := s.replica().signIn("u1")
	first.place("1", "tea")
	first.expectReply("1", "tea for u1")
	s.awaitCount("mats_socket_replies", 1)

	c := s.replicaWith(func(_ context.Context, _ string, o order) (order, error) { return o, socket.ErrForbidden }).signIn("u1")
	for _, id := range []string{"1", "2"} {
		again := placing(id)
		again.Again = true
		c.send(again, `{"Item":"tea"}`)
	}
	c.expectReply("1", "tea for u1")
	if !c.expectFailure("2", "forbidden").Uncertain {
		t.Error("the refusal of a repeat claims that nothing took effect")
	}
}

func TestUsersWithTheSameIDsStayApart(t *testing.T) {
	t.Parallel()
	s := newLocalSystem(t)
	r := s.replica()
	first, second := r.signIn("u1"), r.signIn("u2")
	for _, id := range []string{"1", "2"} {
		first.place(id, "tea")
		first.expectReply(id, "tea for u1")
	}
	s.awaitCount("mats_socket_replies", 2)
	second.send(frame.In{Type: frame.Await, ID: "2", To: "Shop.place"}, "")
	second.place("1", "milk")
	second.expectReply("1", "milk for u2")
}

func TestATerminatorGetsARepeatOnce(t *testing.T) {
	t.Parallel()
	s := newLocalSystem(t)
	wishes, node := make(chan order, 3), s.node("wishes")
	codegen.HostTerminator(node, "Shop.wish", func(_ context.Context, stage *mats.Stage, o order) error {
		stage.AfterCommit(func(context.Context) error { wishes <- o; return nil })
		return nil
	}, []mats.HostOption{mats.Concurrency(1)})
	s.start(node)
	c := s.replica().signIn("u1")
	for _, id := range []string{"1", "1", "2"} {
		c.send(frame.In{Type: frame.Call, ID: id, To: "Shop.wish"}, `{"Count":`+id+`}`)
		c.expect(frame.Reply, id)
	}
	if a, b := <-wishes, <-wishes; a.Count+b.Count != 3 || a.Customer != "u1" {
		t.Errorf("got %v and %v", a, b)
	}
}

func TestOutstandingCallsAreLimited(t *testing.T) {
	t.Parallel()
	s := newLocalSystem(t)
	s.check(s.service.Pause(t.Context(), "Shop.place"))
	c := s.replica(func(config *socket.Config[string]) { config.Limits.Calls = 1 }).signIn("u1")
	c.place("1", "tea")
	c.expect(frame.Ack, "1")
	c.place("2", "milk")
	c.expectFailure("2", "limit")
	c.send(frame.In{Type: frame.Forget, ID: "1"}, "")
	c.place("3", "jam")
	c.expect(frame.Ack, "3")
	s.check(s.service.Resume(t.Context(), "Shop.place"))
	c.expectReply("3", "jam for u1")
	s.awaitCount("orders WHERE item <> 'milk'", 2)
}

func TestRepliesOfAnySizeCrossReplicas(t *testing.T) {
	t.Parallel()
	s := newLocalSystem(t)
	a := s.replica()
	s.replica()
	s.check(a.node.Pause(t.Context(), "web.socket.reply"))
	c := a.signIn("u1")
	for id, item := range map[string]string{"small": "tea", "large": strings.Repeat("x", 60_000)} {
		c.place(id, item)
		c.expectReply(id, item+" for u1")
	}
}
