package testserver

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

// proxied is a proxy in front of a listener, so a test holds both ends.
type proxied struct {
	*Proxy
	t      *testing.T
	target net.Listener
}

func newProxied(t *testing.T) proxied {
	t.Parallel()
	target, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { target.Close() })
	p, err := NewProxy(target.Addr().String())
	check(t, err)
	t.Cleanup(p.Close)
	return proxied{p, t, target}
}

func (p proxied) keep(conn net.Conn, err error) end {
	p.t.Helper()
	check(p.t, err)
	p.t.Cleanup(func() { conn.Close() })
	return end{conn, p.t}
}

func (p proxied) dial() end { return p.keep(net.Dial("tcp", p.Addr())) }

func (p proxied) connect() (client, server end) { return p.dial(), p.keep(p.target.Accept()) }

// end is one side of a proxied connection.
type end struct {
	net.Conn
	t *testing.T
}

func (e end) send(text string) {
	e.t.Helper()
	_, err := io.WriteString(e, text)
	check(e.t, err)
}

func (e end) read(n int, patience time.Duration) (string, error) {
	check(e.t, e.SetReadDeadline(time.Now().Add(patience)))
	buf := make([]byte, n)
	n, err := io.ReadFull(e, buf)
	return string(buf[:n]), err
}

func (e end) expect(want string) {
	e.t.Helper()
	if got, err := e.read(len(want), time.Minute); got != want {
		e.t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func (e end) expectClosed() {
	e.t.Helper()
	if got, err := e.read(1, time.Minute); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		e.t.Fatalf("read %q, %v; want a closed connection", got, err)
	}
}

func (e end) expectSilence() {
	e.t.Helper()
	if got, err := e.read(1, 100*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		e.t.Fatalf("read %q, %v; want silence", got, err)
	}
}

func talk(client, server end) {
	client.t.Helper()
	client.send("ping")
	server.expect("ping")
	server.send("pong")
	client.expect("pong")
}

func TestProxyPassesOnAHangUp(t *testing.T) {
	p := newProxied(t)
	client, server := p.connect()
	client.Close()
	server.expectClosed()
	client, server = p.connect()
	server.Close()
	client.expectClosed()
}

func TestProxyCut(t *testing.T) {
	p := newProxied(t)
	client, server := p.connect()
	talk(client, server)
	p.Cut()
	client.expectClosed()
	server.expectClosed()
	talk(p.connect())
}

func TestProxyRefuse(t *testing.T) {
	p := newProxied(t)
	client, server := p.connect()
	p.Refuse(true)
	p.dial().expectClosed()
	talk(client, server)
	p.Refuse(false)
	talk(p.connect())
}

func TestProxyStall(t *testing.T) {
	p := newProxied(t)
	client, server := p.connect()
	p.Stall(true)
	client.send("up")
	server.send("down")
	server.expectSilence()
	client.expectSilence()
	p.Stall(false)
	server.expect("up")
	client.expect("down")
}

func TestProxyHalfOpen(t *testing.T) {
	p := newProxied(t)
	client, server := p.connect()
	p.HalfOpen()
	server.send("lost")
	client.expectSilence()
	client.Close()
	server.expectSilence()
	talk(p.connect())
	p.Close()
	server.expectClosed()
}

func TestProxyCutAfter(t *testing.T) {
	p := newProxied(t)
	client, server := p.connect()
	cut := p.CutAfter([]byte("COMMIT"))
	talk(client, server)
	for _, part := range []string{"COM", "MIT"} {
		client.send(part)
		server.expect(part)
	}
	server.send("done")
	client.expectClosed()
	<-cut

	client, server = p.connect()
	client.send("COMMIT")
	server.expect("COMMIT")
	talk(client, server)
}
