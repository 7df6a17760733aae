package main

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
)

// A frame is a WebSocket message that the proxy has passed on.
type frame struct {
	Type, To  string
	Gap       bool
	text      string
	socket    int // counts the browser's sockets from 1
	toBrowser bool
	at        time.Time
}

// A proxy stands between one tab and the replicas, as a load balancer would. It gives
// out the tokens itself, so that each test can choose their lifetime.
type proxy struct {
	t      *testing.T
	url    string
	mu     sync.Mutex
	state  proxyState
	frames []frame
}

type proxyState struct {
	// replica gets new requests and sockets. While it is nil, they wait.
	replica *replica
	// cutAt is a type of frame. The next such frame is dropped, with its socket and the replica.
	cutAt string
	// lifetime is that of new tokens. While it is zero, requests for one wait.
	lifetime time.Duration
	// edit, if set, changes the frames from the browser.
	edit func(string) string
	// opened and closed count sockets, and hangUp ends the latest.
	opened, closed int
	hangUp         func()
	// closeCode is the latest that a side has sent.
	closeCode websocket.StatusCode
}

func newProxy(t *testing.T, to *replica, lifetime time.Duration) *proxy {
	p := &proxy{t: t, state: proxyState{replica: to, lifetime: lifetime}}
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if s, ok := p.await(r, func(s proxyState) bool { return s.replica != nil }); ok {
			httputil.NewSingleHostReverseProxy(s.replica.url).ServeHTTP(w, r)
		}
	})
	mux.HandleFunc("/demo/sign-in", func(w http.ResponseWriter, r *http.Request) {
		if s, ok := p.await(r, func(s proxyState) bool { return s.lifetime > 0 }); ok {
			tokens{key: []byte(testKey), lifetime: s.lifetime}.demoSignIn(w, r)
		}
	})
	mux.HandleFunc("/socket", p.serveSocket)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *proxy) set(change func(*proxyState)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.state)
}

func (p *proxy) get() proxyState {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

// await holds a request until the proxy is ready for it. Refusing it would log an error in the browser.
func (p *proxy) await(r *http.Request, ready func(proxyState) bool) (_ proxyState, ok bool) {
	for tick := time.Tick(10 * time.Millisecond); ; <-tick {
		if s := p.get(); ready(s) {
			return s, true
		} else if r.Context().Err() != nil || p.t.Context().Err() != nil {
			return s, false
		}
	}
}

// passed returns the frames so far that match.
func (p *proxy) passed(match func(frame) bool) []frame {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.frames), func(f frame) bool { return !match(f) })
}

func (p *proxy) serveSocket(w http.ResponseWriter, r *http.Request) {
	s, ok := p.await(r, func(s proxyState) bool { return s.replica != nil })
	if !ok {
		return
	}
	ctx, hangUp := context.WithCancel(p.t.Context())
	defer hangUp()
	protocols := r.Header.Values("Sec-WebSocket-Protocol")
	back, _, err := websocket.Dial(ctx, s.replica.url.JoinPath("socket").String(), &websocket.DialOptions{
		Host: r.Host, HTTPHeader: http.Header{"Origin": r.Header["Origin"]}, Subprotocols: protocols,
	})
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = back.CloseNow() }()
	front, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: protocols})
	if err != nil {
		return
	}
	defer func() { _ = front.CloseNow() }()

	var socket int
	p.set(func(s *proxyState) { s.opened++; socket, s.hangUp = s.opened, hangUp })
	defer p.set(func(s *proxyState) { s.closed++ })
	var pumps sync.WaitGroup
	pumps.Go(func() { p.pump(ctx, front, back, frame{socket: socket}); hangUp() })
	pumps.Go(func() { p.pump(ctx, back, front, frame{socket: socket, toBrowser: true}); hangUp() })
	pumps.Wait()
}

// pump passes frames one way, and at last the code with which the socket was closed.
func (p *proxy) pump(ctx context.Context, from, to *websocket.Conn, like frame) {
	for {
		kind, data, err := from.Read(ctx)
		if code := websocket.CloseStatus(err); code != -1 {
			p.set(func(s *proxyState) { s.closeCode = code })
			to.Close(code, "")
		}
		if err != nil {
			return
		}
		f := like
		f.text, f.at = string(data), time.Now()
		header, _, _ := strings.Cut(f.text, "\n")
		if err := json.Unmarshal([]byte(header), &f); err != nil {
			p.t.Errorf("the frame %q: %v", f.text, err)
		}
		if !p.admit(&f) || to.Write(ctx, kind, []byte(f.text)) != nil {
			return
		}
	}
}

// admit records a frame, unless it is the one to cut at.
func (p *proxy) admit(f *frame) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f.Type == p.state.cutAt {
		p.state.cutAt, p.state.replica = "", nil
		return false
	}
	if p.state.edit != nil && !f.toBrowser {
		f.text = p.state.edit(f.text)
	}
	p.frames = append(p.frames, *f)
	return true
}
