package socket

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/time/rate"

	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/socket/internal/frame"
	"github.com/matsgen/matsgen/runtime/socket/internal/peer"
)

// A Bridge serves the sockets of one replica. They close when its node stops.
type Bridge[User any] struct {
	node   *mats.Node
	config Config[User]
	logger *slog.Logger
	// These keep the lines that any client can cause, or that one event causes for all, from flooding the log.
	refusals, failures *rate.Sometimes

	backend *backend
	sockets *sockets
	// These do not change once the node has started.
	endpoints map[string]endpoint[User]
	topics    map[string]topic[User]
}

// New returns a bridge that offers nothing yet. Call it before the node starts, since it hosts
// stages there. The node needs a Config.Store, which all its replicas share.
func New[User any](node *mats.Node, config Config[User]) (*Bridge[User], error) {
	config, err := config.withDefaults()
	if node.DB() == nil {
		err = errors.Join(err, errors.New("the node needs a Config.Store, where replies and events are kept"))
	}
	if isRunning(node) {
		err = errors.Join(err, errStarted)
	}
	if err != nil {
		return nil, fmt.Errorf("socket: %w", err)
	}
	b := &Bridge[User]{
		node: node, config: config, logger: node.Logger().With("bridge", config.Name),
		refusals: &rate.Sometimes{First: 10, Interval: time.Second}, failures: &rate.Sometimes{Interval: time.Second},
		endpoints: map[string]endpoint[User]{}, topics: map[string]topic[User]{},
	}
	b.backend = hostBackend(node, config.Name, b.logger)
	b.sockets = &sockets{perUser: config.Limits.SocketsPerUser, poll: b.backend.poll, running: func() bool { return isRunning(node) }}
	return b, nil
}

var errStarted = errors.New("the node has already started; set the bridge up before Start or Run")

func isRunning(node *mats.Node) bool { return !errors.Is(node.Health(), mats.ErrNotRunning) }

// ServeHTTP opens a socket, and returns when that is closed.
func (b *Bridge[User]) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !isRunning(b.node) {
		http.Error(w, "The service is not running.", http.StatusServiceUnavailable)
		return
	}
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{frame.Protocol}, OriginPatterns: b.config.Origins})
	if err != nil { // Accept has answered. A browser does not tell its page why, so the log must.
		b.logRefusal("socket refused", err)
		return
	}
	limits := b.config.Limits
	// A call has an acknowledgement and an answer waiting at most, and a subscription two frames as well.
	p := peer.New(context.WithoutCancel(r.Context()), conn, peer.Limits{FrameBytes: limits.FrameBytes, FramesPerSecond: limits.FramesPerSecond, Backlog: 8*limits.Calls + 8})
	if conn.Subprotocol() != frame.Protocol {
		p.Close(websocket.StatusPolicyViolation, "the subprotocol must be "+frame.Protocol)
	}
	serve(b, p, r)
	b.logger.Debug("socket closed", "cause", context.Cause(p.Context()))
}

func (b *Bridge[User]) logRefusal(what string, cause error) {
	b.refusals.Do(func() { b.logger.Info(what, "error", cause) })
}
