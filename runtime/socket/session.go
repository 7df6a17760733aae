package socket

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/matsgen/matsgen/runtime/socket/internal/frame"
	"github.com/matsgen/matsgen/runtime/socket/internal/peer"
)

const (
	// authTime is for the first token to come and be checked, and for each later check.
	authTime        = 10 * time.Second
	defaultLifetime = 15 * time.Minute
)

// A session is one socket, and the user who has it.
type session[User any] struct {
	bridge  *Bridge[User]
	peer    *peer.Peer
	request *http.Request
	// identity is nil until a token has been accepted. Its ID never changes.
	identity atomic.Pointer[Identity[User]]
	expiry   *time.Timer
}

// serve reads a socket until it is closed.
func serve[User any](b *Bridge[User], p *peer.Peer, r *http.Request) {
	s := &session[User]{bridge: b, peer: p, request: r}
	s.expiry = time.AfterFunc(authTime, func() { p.Close(peer.StatusExpired, "no valid token has come in time") })
	defer s.expiry.Stop()
	if !s.open() {
		return
	}
	defer b.sockets.remove(s.identity.Load().ID, p)
	calls, subscriptions := calls[User]{session: s}, subscriptions[User]{session: s}
	defer calls.forgetAll()
	defer subscriptions.removeAll()
	p.KeepAlive(subscriptions.beat)

	for f, ok := p.Read(); ok; f, ok = p.Read() {
		switch f.Type {
		case frame.Auth:
			s.renew(f.Token)
		case frame.Call, frame.Await:
			calls.add(f)
		case frame.Forget:
			calls.forget(f.ID)
		case frame.Subscribe:
			subscriptions.add(f)
		case frame.Unsubscribe:
			subscriptions.remove(f.ID)
		}
	}
}

// open takes the first token, and reports whether the socket is now among the bridge's.
func (s *session[User]) open() bool {
	f, ok := s.peer.Read()
	if !ok || f.Type != frame.Auth {
		s.peer.Close(websocket.StatusPolicyViolation, "the first frame must hold a token")
		return false
	}
	identity, ok := s.authenticate(f.Token)
	if !ok {
		return false
	}
	if !s.bridge.sockets.add(identity.ID, s.peer) {
		s.peer.Close(peer.StatusTooMany, "the user has too many sockets")
		return false
	}
	s.accept(identity)
	return true
}

func (s *session[User]) renew(token string) {
	switch identity, ok := s.authenticate(token); {
	case !ok:
	case identity.ID != s.identity.Load().ID:
		s.peer.Close(peer.StatusExpired, "the token is another user's")
	default:
		s.accept(identity)
	}
}

// authenticate closes the socket if the token is refused.
func (s *session[User]) authenticate(token string) (identity Identity[User], ok bool) {
	ctx, cancel := context.WithTimeout(s.peer.Context(), authTime)
	defer cancel()
	err := guarded(func() (err error) {
		identity, err = s.bridge.config.Authenticate(ctx, token, s.request)
		return err
	})
	if identity.Expires.IsZero() {
		identity.Expires = time.Now().Add(defaultLifetime)
	}
	switch _, ofNetwork := errors.AsType[net.Error](err); {
	case ofNetwork || errors.Is(err, ErrUnavailable) || err != nil && ctx.Err() != nil:
		s.bridge.logRefusal("token not checked", err)
		s.peer.Close(websocket.StatusTryAgainLater, ErrUnavailable.Error())
		return identity, false
	case err != nil:
	case identity.ID == "":
		err = errors.New("Config.Authenticate has returned an Identity without an ID")
	case time.Until(identity.Expires) <= 0:
		err = errors.New("the token has expired")
	default:
		return identity, true
	}
	s.bridge.logRefusal("token refused", err)
	s.peer.Close(peer.StatusRefused, "the token is refused")
	return identity, false
}

func (s *session[User]) accept(identity Identity[User]) {
	s.identity.Store(&identity)
	left, limits := time.Until(identity.Expires), s.bridge.config.Limits
	s.expiry.Reset(left)
	s.peer.Send(frame.Out{Type: frame.Ready, Terms: &frame.Terms{
		User: s.digest(), ExpiresIn: left.Milliseconds(), MaxBytes: limits.FrameBytes, MaxCalls: limits.Calls,
	}})
}

func (s *session[User]) user() User { return s.identity.Load().User }

// digest names something of this user's on this bridge. No other user can make the same name.
func (s *session[User]) digest(parts ...string) string {
	backend := s.bridge.backend
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", append([]string{backend.prefix, backend.stem, s.identity.Load().ID}, parts...)))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}
