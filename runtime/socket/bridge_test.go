package socket_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/socket"
	"github.com/matsgen/matsgen/runtime/socket/internal/frame"
	"github.com/matsgen/matsgen/runtime/socket/internal/peer"
)

func TestASocketNeedsAValidToken(t *testing.T) {
	t.Parallel()
	r := newLocalSystem(t).replica()
	for _, token := range []string{"forged", "", "u1 for -1s"} {
		c := r.dial()
		c.send(frame.In{Type: frame.Auth, Token: token}, "")
		c.expectClose(peer.StatusRefused)
	}
	for _, token := range []string{"offline", "unavailable"} {
		c := r.dial()
		c.send(frame.In{Type: frame.Auth, Token: token}, "")
		c.expectClose(websocket.StatusTryAgainLater)
	}
	c := r.dial()
	c.place("1", "tea")
	c.expectClose(websocket.StatusPolicyViolation)

	c = r.signIn("u1")
	c.send(frame.In{Type: frame.Auth, Token: "u2"}, "")
	c.expectClose(peer.StatusExpired)
}

func TestASocketLastsAsLongAsItsLatestToken(t *testing.T) {
	t.Parallel()
	r := newLocalSystem(t).replica()
	renewed := r.signIn("u1 for 8s")
	renewed.send(frame.In{Type: frame.Auth, Token: "u1 for 1h"}, "")
	if left := renewed.expect(frame.Ready, "").ExpiresIn; left < 3_000_000 {
		t.Errorf("the new token is said to last %d ms", left)
	}
	r.signIn("u1 for 8s").expectClose(peer.StatusExpired)
	renewed.place("1", "tea")
	renewed.expectReply("1", "tea for u1")
}

func TestOtherOriginsAreRefused(t *testing.T) {
	t.Parallel()
	r := newLocalSystem(t).replica(func(config *socket.Config[string]) { config.Origins = []string{" https://*.example.com/"} })
	for origin, allowed := range map[string]bool{
		r.url: true, "https://shop.example.com": true, "http://shop.example.com": false, "https://example.org": false, "null": false,
	} {
		conn, response, err := websocket.Dial(t.Context(), r.url, &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {origin}}})
		if allowed != (err == nil) || !allowed && response.StatusCode != http.StatusForbidden {
			t.Fatalf("from %s: %v", origin, err)
		}
		if allowed {
			client{t, conn}.expectClose(websocket.StatusPolicyViolation) // It has named no subprotocol.
		}
	}
}

func TestFramesAndSocketsAreLimited(t *testing.T) {
	t.Parallel()
	r := newLocalSystem(t).replica(func(config *socket.Config[string]) { config.Limits = socket.Limits{FrameBytes: 200, SocketsPerUser: 1} })
	first := r.signIn("u1")
	hello := func() (frame.Out, error) {
		c := r.dial()
		c.send(frame.In{Type: frame.Auth, Token: "u1"}, "")
		return c.read()
	}
	if _, err := hello(); websocket.CloseStatus(err) != peer.StatusTooMany {
		t.Errorf("a second socket got %v", err)
	}
	r.signIn("u2")
	first.place("1", strings.Repeat("x", 200))
	first.expectClose(websocket.StatusMessageTooBig)
	testserver.Eventually(t, "room for another socket", func() bool {
		f, _ := hello()
		return f.Type == frame.Ready
	})
}

func TestSocketsCloseWhenTheNodeStops(t *testing.T) {
	t.Parallel()
	r := newLocalSystem(t).replica()
	c := r.signIn("u1")
	r.check(r.node.Stop(t.Context()))
	c.expectClose(websocket.StatusGoingAway)
	if _, response, _ := websocket.Dial(t.Context(), r.url, nil); response.StatusCode != http.StatusServiceUnavailable {
		t.Errorf("a new socket got %s", response.Status)
	}
}

func TestMistakesInSettingUpAreNamed(t *testing.T) {
	t.Parallel()
	s := newLocalSystem(t)
	bare, err := mats.New(mats.Config{App: "web", Broker: memory.New()})
	s.check(err)
	_, err = socket.New(bare, socket.Config[string]{Origins: []string{"shop.example.com"}, Limits: socket.Limits{Calls: -1}})
	for _, want := range []string{"Config.Store", "Config.Authenticate", `"shop.example.com"`, "negative"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q is missing from: %v", want, err)
		}
	}

	node, config := s.node("web"), socket.Config[string]{Authenticate: authenticate}
	bridge, err := socket.New(node, config)
	s.check(err)
	wantPanic := func(want string, expose func()) {
		defer func() {
			if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
				t.Errorf("got %q, want a panic with %q", got, want)
			}
		}()
		expose()
	}
	place := codegen.NewEndpoint[order, receipt](node, "Shop.place")
	wantPanic("nil function", func() { socket.Endpoint(bridge, place, nil) })
	wantPanic("generated client", func() { socket.Endpoint(bridge, mats.Endpoint[order, receipt](nil), authorize) })
	socket.Endpoint(bridge, place, authorize)
	wantPanic("twice", func() { socket.Terminator(bridge, place, authorize) })
	s.start(node)
	wantPanic("already started", func() { socket.Terminator(bridge, codegen.NewTerminator[order](node, "Shop.wish"), authorize) })
	if _, err := socket.New(node, config); !strings.Contains(fmt.Sprint(err), "already started") {
		t.Errorf("after the start: %v", err)
	}
}
