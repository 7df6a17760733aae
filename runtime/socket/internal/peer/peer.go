// Package peer is one client's WebSocket: it limits what is read, writes without making
// anyone wait, and drops a client that is slow or gone.
package peer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/time/rate"

	"github.com/matsgen/matsgen/runtime/internal/serial"
	"github.com/matsgen/matsgen/runtime/socket/internal/frame"
)

const (
	// writeTime is how long a client may take over a frame, and a second more for each slowestRate bytes.
	writeTime   = 10 * time.Second
	slowestRate = 64 << 10
	// beatPeriod is short enough for proxies that close an idle connection.
	beatPeriod = 15 * time.Second
	pongTime   = 30 * time.Second
)

// The close codes of the bridge's own. The client reconnects after any close.
const (
	StatusRefused websocket.StatusCode = 4401
	StatusExpired websocket.StatusCode = 4408
	StatusTooMany websocket.StatusCode = 4429
)

// Limits bound what one client can make a replica do.
type Limits struct {
	FrameBytes, FramesPerSecond int
	// Backlog bounds the functions that wait in each of the two queues.
	Backlog int
}

// A Peer is safe for concurrent use, except that one goroutine calls Read.
type Peer struct {
	conn    *websocket.Conn
	ctx     context.Context
	cancel  context.CancelCauseFunc
	limiter *rate.Limiter
	backlog int
	in, out serial.Queue
}

// New takes over conn. The peer's context derives from ctx.
func New(ctx context.Context, conn *websocket.Conn, limits Limits) *Peer {
	p := &Peer{conn: conn, backlog: limits.Backlog, limiter: rate.NewLimiter(rate.Limit(limits.FramesPerSecond), limits.FramesPerSecond)}
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	conn.SetReadLimit(int64(limits.FrameBytes))
	context.AfterFunc(p.ctx, func() {
		if closing, ok := errors.AsType[websocket.CloseError](context.Cause(p.ctx)); ok {
			_ = conn.Close(closing.Code, closing.Reason) // A client that does not hear it has gone anyway.
		}
		_ = conn.CloseNow()
	})
	return p
}

// Context ends when the socket is closed. Its cause says why.
func (p *Peer) Context() context.Context { return p.ctx }

// Close does not block. Nothing more is written, but for the reason, which has up to 123 bytes.
func (p *Peer) Close(code websocket.StatusCode, reason string) {
	p.cancel(websocket.CloseError{Code: code, Reason: reason})
}

// Read returns the next frame, or false once the socket is closed.
func (p *Peer) Read() (f frame.In, ok bool) {
	// Ending the context of a read would cut the connection before the reason is sent.
	_, data, err := p.conn.Read(context.Background())
	if err == nil {
		err = p.limiter.Wait(p.ctx)
	}
	if err != nil {
		p.cancel(errors.New(err.Error())) // The library has answered a close of the client's.
		return f, false
	}
	if f, err = frame.Decode(data); err != nil {
		p.Close(websocket.StatusPolicyViolation, err.Error())
	}
	return f, err == nil
}

// Handle runs work that may block, in the order that the client asked for it, while reading goes on.
func (p *Peer) Handle(work func()) { p.add(&p.in, work) }

// Send writes a frame in its turn.
func (p *Peer) Send(f frame.Out) { p.Produce(func(write func(frame.Out)) { write(f) }) }

// Produce runs produce when it is its turn to write. What it writes need not exist before
// then, and so takes no memory while the client is slow.
func (p *Peer) Produce(produce func(write func(frame.Out))) {
	p.add(&p.out, func() { produce(p.write) })
}

func (p *Peer) add(queue *serial.Queue, task func()) {
	added := queue.Add(p.backlog, func() {
		if p.ctx.Err() == nil {
			task()
		}
	})
	if !added {
		p.Close(websocket.StatusTryAgainLater, "too much is waiting on this socket")
	}
}

func (p *Peer) write(f frame.Out) {
	if p.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), writeTime+time.Duration(len(f.Body)/slowestRate)*time.Second)
	defer cancel()
	w, err := p.conn.Writer(ctx, websocket.MessageText)
	if err == nil {
		err = errors.Join(f.Write(w), w.Close())
	}
	if err != nil {
		p.cancel(fmt.Errorf("the client is slow or gone: %w", err))
	}
}

// KeepAlive has beat write now and then, which shows the client that the socket works, and
// drops a client that answers no ping.
func (p *Peer) KeepAlive(beat func(write func(frame.Out))) {
	time.AfterFunc(beatPeriod, func() {
		if p.ctx.Err() != nil {
			return
		}
		p.KeepAlive(beat)
		p.Produce(beat)
		ctx, cancel := context.WithTimeout(context.Background(), pongTime)
		defer cancel()
		// A ping fails sooner if a large frame is in its way, and that has a time limit of its own.
		if err := p.conn.Ping(ctx); err != nil && ctx.Err() != nil {
			p.cancel(fmt.Errorf("the client does not answer: %w", err))
		}
	})
}
