package rabbit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/matsgen/matsgen/runtime/internal/outage"
)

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
