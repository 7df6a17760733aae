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
	"golang.org/x/sync/semaphore"

	"github.com/matsgen/matsgen/runtime/internal/outage"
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

	s := &session{timeout: b.timeout, slots: semaphore.NewWeighted(parallelSetups), spare: make(chan *amqp.Channel, spareChannels)}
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

const (
	// shortestRenewal bounds how often a function that caches is asked for a secret.
	shortestRenewal = 100 * time.Millisecond
	// expiryMargin allows for a broker that counts in whole seconds.
	expiryMargin = time.Second
)

var errSecretExpired = errors.New("the secret expired before it could be renewed")

// A secret is a password from the [Credentials] function.
type secret struct {
	value   string
	expires time.Time // zero for never
}

// usableFor returns how much longer a connection may rely on the secret.
func (s secret) usableFor() time.Duration {
	left := time.Until(s.expires)
	return left - min(expiryMargin, left/10)
}

// secret calls the Credentials function, and returns in time even if that does
// not. Without one, it returns the zero secret.
func (b *Broker) secret(ctx context.Context) (secret, error) {
	if b.credentials == nil {
		return secret{}, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, b.timeout, fmt.Errorf("no answer in %s", b.timeout))
	defer cancel()
	var got secret
	err := callWithin(ctx, b.timeout, func() (err error) {
		got.value, got.expires, err = b.credentials(ctx)
		return err
	}, nil)
	switch {
	case err != nil:
		return secret{}, fmt.Errorf("get credentials: %w", err)
	case got.value == "":
		return secret{}, errors.New("get credentials: the secret is empty")
	case !got.expires.IsZero() && got.usableFor() <= 0:
		return secret{}, fmt.Errorf("get credentials: the secret expired at %s", got.expires.Format(time.RFC3339))
	}
	return got, nil
}

// renew keeps a session's secret fresh for as long as the session lasts.
func (b *Broker) renew(s *session, current secret) {
	ctx := s.socket.Context()
	// RabbitMQ 3 leaves a connection open past its secret, and refuses whatever it
	// asks. Aborting it makes that an outage, which callers wait out.
	expiry := time.AfterFunc(current.usableFor(), func() { s.socket.Abort(errSecretExpired) })
	defer expiry.Stop()

	tracker := outage.NewTracker(b.logger, "rabbitmq credentials")
	for !current.expires.IsZero() && sleep(ctx, max(current.usableFor()/2, shortestRenewal)) == nil {
		var next secret
		err := outage.Retry(ctx, func() (err error) {
			if next, err = b.secret(ctx); ctx.Err() != nil {
				return ctx.Err()
			}
			return tracker.Report(err)
		})
		// A broker that refuses the new secret closes the connection, and says why.
		if err != nil || next.value != current.value && s.conn.UpdateSecret(next.value, "renewal") != nil {
			return
		}
		if !next.expires.IsZero() && !next.expires.Equal(current.expires) {
			expiry.Reset(next.usableFor())
		}
		current = next
	}
}
