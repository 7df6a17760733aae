package rabbit

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/rabbit/internal/socket"
)

const missedHeartbeats = 2

var errBadURL = errors.New("malformed URL: want amqp[s]://user:password@host:port/vhost, with reserved characters percent-encoded")

// parseURL never passes on the parser's error, which quotes the password.
func parseURL(url string) (amqp.URI, error) {
	_, rest, found := strings.Cut(url, "://")
	// An @ after the host means that part of a password was taken for the host.
	end := strings.IndexAny(rest, "/?#")
	uri, err := amqp.ParseURI(url)
	if err != nil || !found || uri.Port > 65535 || end >= 0 && strings.Contains(rest[end:], "@") {
		return amqp.URI{}, errBadURL
	}
	return uri, nil
}

// dial connects to the first URL that answers. The socket holds writes back
// while busy reports true.
func (b *Broker) dial(ctx context.Context, name string, busy func() bool) (*session, error) {
	var failures []error
	for _, url := range b.urls {
		// Asking for each URL keeps a member that hangs from using up the secret's life.
		secret, err := b.secret(ctx)
		if err != nil {
			return nil, errors.Join(append(failures, err)...)
		}
		s, err := b.dialOne(ctx, url, name, secret, busy)
		if err == nil {
			if !secret.expires.IsZero() {
				go b.renew(s, secret)
			}
			return s, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

func (b *Broker) dialOne(ctx context.Context, url, name string, secret secret, busy func() bool) (*session, error) {
	uri, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	uri.Password = cmp.Or(secret.value, uri.Password)
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()

	s := newSession(b.timeout)
	dialled, keep := false, func() bool { return true }
	config := amqp.Config{TLSClientConfig: b.tls.Clone(), Properties: amqp.NewConnectionProperties()}
	config.Properties.SetClientConnectionName(name)
	config.SASL = logins(uri, config.Properties)
	config.Dial = func(network, address string) (net.Conn, error) {
		dialled = true
		raw, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		s.socket = socket.New(raw, b.timeout, busy, s.blocked.Load)
		keep = context.AfterFunc(ctx, func() { s.socket.Abort(ctx.Err()) })
		return s.socket, nil
	}
	s.conn, err = amqp.DialConfig(url, config)
	switch {
	case !keep():
		err = fmt.Errorf("handshake: %w", ctx.Err())
	case err == nil:
		// The library sets a deadline only with the next frame, which may never come.
		if heartbeat := s.conn.Config.Heartbeat; heartbeat > 0 {
			_ = s.socket.SetReadDeadline(time.Now().Add(missedHeartbeats * heartbeat)) // fails only if reading will
		}
		return s, nil
	case errors.Is(err, amqp.ErrCredentials) || errors.Is(err, amqp.ErrVhost):
		// These are the library's guesses; a real refusal comes from the server.
		err = errors.New("connection lost during the handshake")
	case strings.Contains(err.Error(), "remote error: tls: handshake failure"):
		// TLS 1.2 has no better word for a missing certificate.
		err = refusal{fmt.Errorf("%w: the broker wants a client certificate from an authority that it trusts, or other ciphers", err)}
	case !dialled || errors.Is(err, amqp.ErrSASL) || tlsRefused(err):
		err = refusal{err}
	}
	if s.socket != nil {
		s.socket.Abort(err)
	}
	return nil, fmt.Errorf("connect to %s port %d, vhost %q, as %q: %w", uri.Host, uri.Port, uri.Vhost, uri.Username, err)
}

func tlsRefused(err error) bool {
	// The server's verdict on our certificate survives only as text.
	return errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError)) ||
		strings.Contains(err.Error(), "remote error: tls:") && strings.Contains(err.Error(), "certificate")
}

// logins returns the mechanisms that the URL asks for; by default, PLAIN.
func logins(uri amqp.URI, properties amqp.Table) []amqp.Authentication {
	all := []amqp.Authentication{uri.PlainAuth(), uri.AMQPlainAuth(), &amqp.ExternalAuth{}}
	wanted := uri.AuthMechanism
	if len(wanted) == 0 {
		wanted = []string{"PLAIN"}
	}
	chosen := []amqp.Authentication{}
	for _, name := range wanted {
		for _, each := range all {
			if strings.EqualFold(name, each.Mechanism()) {
				chosen = append(chosen, login{each, properties})
			}
		}
	}
	return chosen
}

// login asks the broker to say when it refuses the credentials. Otherwise it
// hangs up, which cannot be told from a broker that is going down.
type login struct {
	amqp.Authentication
	properties amqp.Table
}

// Response is the only hook between the library's overwriting the capabilities
// and its sending them.
func (l login) Response() string {
	if capabilities, ok := l.properties["capabilities"].(amqp.Table); ok {
		capabilities["authentication_failure_close"] = true
	}
	return l.Authentication.Response()
}
