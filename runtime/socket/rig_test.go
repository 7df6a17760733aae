package socket_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/memory"
	"github.com/matsgen/matsgen/runtime/socket"
	"github.com/matsgen/matsgen/runtime/socket/internal/frame"
	"github.com/matsgen/matsgen/runtime/sqlite"
)

func TestMain(m *testing.M) {
	if url := os.Getenv(crowdVariable); url != "" {
		beCrowd(url, os.Args[1])
	}
	testserver.Main(m)
}

type order struct {
	Customer, Item string
	Count          int
}

type receipt struct{ Text string }

// fullReceipt is what the service replies, which is more than the bridge knows of.
type fullReceipt struct{ Text, Margin string }

type news struct{ For, Text string }

const tenant = mats.Property[string]("tenant")

// A system is a service that takes orders, and the database of the bridges in front of it.
type system struct {
	t       testing.TB
	broker  driver.Broker
	store   driver.Database
	prefix  string
	service *mats.Node
	news    mats.Topic[news]
}

func newLocalSystem(t testing.TB) *system {
	store, err := sqlite.Open(filepath.Join(t.TempDir(), "db"))
	testserver.Require(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return newSystem(t, memory.New(), store)
}

func newSystem(t testing.TB, broker driver.Broker, store driver.Database) *system {
	s := &system{t: t, broker: broker, store: store, prefix: rand.Text()[:8] + "."}
	store.DB().MustExec(`CREATE TABLE orders (customer TEXT, item TEXT)`)
	s.service = s.node("orders")
	s.news = codegen.NewTopic[news](s.service, "Shop.news")
	codegen.HostFunc(s.service, "Shop.place", func(ctx context.Context, stage *mats.Stage, o order) (fullReceipt, error) {
		if code, fails := strings.CutPrefix(o.Item, "fail "); fails {
			return fullReceipt{}, &mats.Failure{Code: code, Message: "said by Shop.place"}
		}
		_, err := stage.Tx().ExecContext(ctx, stage.Tx().Rebind(`INSERT INTO orders VALUES (?, ?)`), o.Customer, o.Item)
		of, _, _ := tenant.Get(stage)
		return fullReceipt{o.Item + " for " + o.Customer + of, "secret"}, err
	}, nil)
	s.start(s.service)
	return s
}

func (s *system) node(app string) *mats.Node {
	node, err := mats.New(mats.Config{App: app, Broker: s.broker, Store: s.store, Prefix: s.prefix, Logger: slog.New(slog.DiscardHandler)})
	s.check(err)
	return node
}

func (s *system) start(node *mats.Node) {
	s.t.Cleanup(func() { _ = node.Stop(context.Background()) })
	s.check(node.Start(s.t.Context()))
}

func (s *system) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *system) count(from string) (n int) {
	s.t.Helper()
	s.check(s.store.DB().Get(&n, "SELECT count(*) FROM "+from))
	return n
}

func (s *system) awaitCount(from string, n int) {
	s.t.Helper()
	testserver.Eventually(s.t, from, func() bool { return s.count(from) == n })
}

// tell publishes an event for each text, one after another.
func (s *system) tell(user string, texts ...string) {
	s.t.Helper()
	for _, text := range texts {
		s.check(s.news.Publish(s.t.Context(), news{user, text}))
	}
}

// authenticate takes "USER", or "USER for DURATION".
func authenticate(_ context.Context, token string, _ *http.Request) (id socket.Identity[string], _ error) {
	user, lifetime, limited := strings.Cut(token, " for ")
	if d, _ := time.ParseDuration(lifetime); limited {
		id.Expires = time.Now().Add(d)
	}
	id.ID, id.User = user, user
	switch user {
	case "forged":
		return id, errors.New("secret cause")
	case "offline":
		return id, fmt.Errorf("secret cause: %w", &net.OpError{Op: "dial", Err: io.EOF})
	case "unavailable":
		return id, socket.ErrUnavailable
	}
	return id, nil
}

func authorize(_ context.Context, user string, o order) (order, error) {
	switch o.Customer = user; o.Item {
	case "forbidden":
		return o, socket.ErrForbidden
	case "error":
		return o, errors.New("secret cause")
	case "garbled":
		o.Customer = "\xff"
	case "nil":
		return o, (*mats.Failure)(nil)
	case "panic":
		panic("secret cause")
	}
	return o, nil
}

type replica struct {
	*system
	node *mats.Node
	url  string
}

// replica starts a bridge that exposes Shop.place, the terminator Shop.wish, the keyed Shop.restock, and Shop.news.
func (s *system) replica(changes ...func(*socket.Config[string])) replica {
	return s.replicaWith(authorize, changes...)
}

func (s *system) replicaWith(authorize func(context.Context, string, order) (order, error), changes ...func(*socket.Config[string])) replica {
	node, config := s.node("web"), socket.Config[string]{Authenticate: authenticate}
	for _, change := range changes {
		change(&config)
	}
	bridge, err := socket.New(node, config)
	s.check(err)
	socket.Endpoint(bridge, codegen.NewEndpoint[order, receipt](node, "Shop.place"), authorize)
	socket.Terminator(bridge, codegen.NewTerminator[order](node, "Shop.wish"), authorize)
	socket.Endpoint(bridge, codegen.NewEndpoint[order, receipt](node, "Shop.restock", codegen.KeyOf(func(o order) string { return o.Item })), authorize)
	socket.Topic(bridge, codegen.NewTopic[news](node, "Shop.news"), func(user string, n news) bool {
		if n.Text == "panic" {
			panic("secret cause")
		}
		return n.For == user || n.For == "all"
	})
	s.start(node)
	server := httptest.NewServer(bridge)
	s.t.Cleanup(server.Close)
	return replica{s, node, server.URL}
}

// A client speaks in frames.
type client struct {
	t    testing.TB
	conn *websocket.Conn
}

func (r replica) dial() client {
	r.t.Helper()
	conn, _, err := websocket.Dial(r.t.Context(), r.url, &websocket.DialOptions{Subprotocols: []string{frame.Protocol}})
	r.check(err)
	conn.SetReadLimit(-1)
	r.t.Cleanup(func() { _ = conn.CloseNow() })
	return client{r.t, conn}
}

func (r replica) signIn(token string) client {
	r.t.Helper()
	c := r.dial()
	c.send(frame.In{Type: frame.Auth, Token: token}, "")
	c.expect(frame.Ready, "")
	return c
}

func (c client) send(f frame.In, body string) {
	c.t.Helper()
	header, _ := json.Marshal(f)
	if err := c.conn.Write(c.t.Context(), websocket.MessageText, []byte(string(header)+"\n"+body)); err != nil {
		c.t.Fatal(err)
	}
}

func placing(id string) frame.In { return frame.In{Type: frame.Call, ID: id, To: "Shop.place"} }

func (c client) place(id, item string) {
	c.t.Helper()
	c.send(placing(id), `{"Item":"`+item+`","Customer":"someone else"}`)
}

// subscribe returns the bridge's answer.
func (c client) subscribe(cursor string) frame.Out {
	c.t.Helper()
	c.send(frame.In{Type: frame.Subscribe, ID: "s", To: "Shop.news", Cursor: cursor}, "")
	return c.expect(frame.Subscribed, "s")
}

func (c client) read() (f frame.Out, err error) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Minute)
	defer cancel()
	_, data, err := c.conn.Read(ctx)
	if err != nil {
		return f, err
	}
	if bytes.Contains(data, []byte("secret")) {
		c.t.Errorf("the client got %s", data)
	}
	header, body, _ := bytes.Cut(data, []byte("\n"))
	f.Body = body
	return f, json.Unmarshal(header, &f)
}

// expect returns the next frame. It passes over beats and acknowledgements, unless those are wanted.
func (c client) expect(kind frame.Type, id string) frame.Out {
	c.t.Helper()
	for {
		f, err := c.read()
		switch {
		case err == nil && f.Type == kind && f.ID == id:
			return f
		case err != nil || f.Type != frame.Beat && f.Type != frame.Ack:
			c.t.Fatalf("want %s for %q; got %s, %v", kind, id, show(f), err)
		}
	}
}

func (c client) expectReply(id, text string) {
	c.t.Helper()
	if got, want := string(c.expect(frame.Reply, id).Body), `{"Text":"`+text+`"}`; got != want {
		c.t.Fatalf("the reply is %s, want %s", got, want)
	}
}

func (c client) expectFailure(id, code string) frame.Out {
	c.t.Helper()
	f := c.expect(frame.Failure, id)
	if f.Code != code {
		c.t.Fatalf("got %s, want the code %s", show(f), code)
	}
	return f
}

// expectNews returns the cursor of the last.
func (c client) expectNews(texts ...string) (cursor string) {
	c.t.Helper()
	for _, text := range texts {
		var n news
		f := c.expect(frame.Event, "s")
		if err := json.Unmarshal(f.Body, &n); err != nil || n.Text != text {
			c.t.Fatalf("got the event %s, want %q", f.Body, text)
		}
		cursor = f.Cursor
	}
	return cursor
}

func (c client) expectClose(code websocket.StatusCode) {
	c.t.Helper()
	for {
		f, err := c.read()
		if err == nil && (f.Type == frame.Beat || f.Type == frame.Ack) {
			continue
		}
		if websocket.CloseStatus(err) != code || strings.Contains(err.Error(), "secret") {
			c.t.Fatalf("want a close with %d; got %s, %v", code, show(f), err)
		}
		return
	}
}

func show(f frame.Out) string {
	var text strings.Builder
	_ = f.Write(&text)
	return text.String()
}
