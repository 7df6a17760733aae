package testserver

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
)

// Proxy forwards loopback TCP connections to a target and breaks them on
// demand. It is safe for concurrent use.
type Proxy struct {
	target   string
	listener net.Listener
	workers  sync.WaitGroup

	mu       sync.Mutex
	changed  sync.Cond // a stall ended or a link was cut
	links    map[*link]struct{}
	triggers []trigger
	refusing bool
	refused  int
	stalled  bool
	closed   bool
}

// link is one proxied connection. Proxy.mu guards its flags.
type link struct {
	ctx    context.Context // ends when the link is cut
	cancel context.CancelFunc
	client *net.TCPConn
	silent bool // nothing passes any more
	deaf   bool // the server's answers are dropped
}

// trigger is a CutAfter that has not happened yet.
type trigger struct {
	pattern []byte
	done    chan struct{}
}

// NewProxy listens on a free loopback port and forwards to target, a host and port.
func NewProxy(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{target: target, listener: listener, links: map[*link]struct{}{}}
	p.changed.L = &p.mu
	p.workers.Go(p.accept)
	return p, nil
}

// Addr returns the host and port for clients to connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Connections returns how many connections a fault would meet now.
func (p *Proxy) Connections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.links)
}

// Refused returns how many connections have been turned away.
func (p *Proxy) Refused() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.refused
}

// Cut closes the current connections on both sides.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		p.cut(l)
	}
}

// Refuse sets whether new connections are closed as soon as they are made.
func (p *Proxy) Refuse(on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing = on
}

// Stall sets whether all bytes are held, on current and new connections. They
// are delivered when the stall ends.
func (p *Proxy) Stall(on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalled = on
	p.changed.Broadcast()
}

// HalfOpen silences the current connections until Cut or Close. Neither side
// is told, not even when the other hangs up. New connections work.
func (p *Proxy) HalfOpen() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.silent = true
	}
}

// CutAfter forwards the next client write that contains pattern, then cuts
// that connection before any answer gets back and closes the channel.
func (p *Proxy) CutAfter(pattern []byte) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	done := make(chan struct{})
	p.triggers = append(p.triggers, trigger{bytes.Clone(pattern), done})
	return done
}

// Close stops listening and cuts every connection.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.listener.Close()
	p.Cut()
	p.workers.Wait()
}

// cut needs p.mu held.
func (p *Proxy) cut(l *link) {
	l.cancel()
	l.client.Close()
	delete(p.links, l)
	p.changed.Broadcast()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			p.admit(client.(*net.TCPConn))
		}
	}
}

func (p *Proxy) admit(client *net.TCPConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusing || p.closed {
		p.refused++
		client.Close()
		return
	}
	l := &link{client: client}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	p.links[l] = struct{}{}
	p.workers.Go(func() {
		p.serve(l)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.cut(l)
	})
}

func (p *Proxy) serve(l *link) {
	conn, err := new(net.Dialer).DialContext(l.ctx, "tcp", p.target)
	if err != nil {
		return
	}
	defer conn.Close()
	context.AfterFunc(l.ctx, func() { conn.Close() })
	server := conn.(*net.TCPConn)

	var requests sync.WaitGroup
	requests.Go(func() {
		p.forwardRequests(l, server)
		// Only half: a full close could reset the connection and so discard
		// requests that the server has not read yet.
		_ = server.CloseWrite()
	})
	p.forwardAnswers(l, server)
	l.client.Close()
	requests.Wait()
}

const chunkSize = 32 << 10

func (p *Proxy) forwardRequests(l *link, server io.Writer) {
	// The bytes before a chunk stay in front of it, as TCP may split a pattern.
	const overlap = 1 << 10
	buf := make([]byte, overlap+chunkSize)
	for kept := 0; ; {
		n, err := l.client.Read(buf[kept:])
		if !p.pass(l) || err != nil {
			return
		}
		end := kept + n
		done := p.trip(l, buf[:end], kept)
		_, err = server.Write(buf[kept:end])
		if done != nil {
			l.client.Close()
			close(done)
			return
		}
		if err != nil {
			return
		}
		kept = copy(buf, buf[max(0, end-overlap):end])
	}
}

func (p *Proxy) forwardAnswers(l *link, server io.Reader) {
	buf := make([]byte, chunkSize)
	for {
		n, err := server.Read(buf)
		if !p.pass(l) || err != nil {
			return
		}
		p.mu.Lock()
		deaf := l.deaf
		p.mu.Unlock()
		if deaf {
			continue
		}
		if _, err := l.client.Write(buf[:n]); err != nil {
			return
		}
	}
}

// pass blocks while the link is held up, and reports whether it is still uncut.
func (p *Proxy) pass(l *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for (p.stalled || l.silent) && l.ctx.Err() == nil {
		p.changed.Wait()
	}
	return l.ctx.Err() == nil
}

// trip spends the first trigger whose pattern ends in data[fresh:], if any,
// and returns its channel.
func (p *Proxy) trip(l *link, data []byte, fresh int) chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, t := range p.triggers {
		if bytes.Contains(data[max(0, fresh-len(t.pattern)+1):], t.pattern) {
			p.triggers = slices.Delete(p.triggers, i, i+1)
			l.deaf = true
			return t.done
		}
	}
	return nil
}
