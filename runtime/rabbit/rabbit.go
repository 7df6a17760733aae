package rabbit

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	defaultTimeout = 20 * time.Second
	// longestPrefix leaves room for the driver's own names.
	longestPrefix = math.MaxUint8 - 32
)

// Broker is a [driver.Broker] for one RabbitMQ server or cluster.
type Broker struct {
	urls    []string
	tls     *tls.Config
	timeout time.Duration
	// credentials is nil if the URLs hold the password.
	credentials func(context.Context) (string, time.Time, error)
	// logger hears of secrets that could not be renewed.
	logger *slog.Logger
}

// An Option changes how a Broker connects.
type Option func(*Broker)

// Fallback adds the URLs of other members of the cluster. They are tried in
// order when those before them do not answer.
func Fallback(urls ...string) Option {
	return func(b *Broker) { b.urls = append(b.urls, urls...) }
}

// TLS sets the configuration for amqps URLs. By default it comes from the
// system's roots and the URL's cacertfile, certfile and keyfile parameters.
func TLS(config *tls.Config) Option {
	return func(b *Broker) { b.tls = config }
}

// Credentials takes the password from get in place of the URLs, for secrets that
// expire, such as OAuth 2 access tokens. A zero time means that one never does.
//
// Each connection calls get before it dials, and again whenever half of its
// secret's remaining life has passed, so get may return a secret that it has
// cached, and must be safe for concurrent use. A new secret replaces the old one
// on the open connection. A call that fails or outlasts the [Timeout] is logged
// and repeated. If the secret expires meanwhile, the broker counts as away until
// there is a new one.
func Credentials(get func(context.Context) (secret string, expires time.Time, err error)) Option {
	return func(b *Broker) { b.credentials = get }
}

// Timeout sets how long the broker may take to answer a dial, a declaration or
// a publish before the attempt fails. The default is 20 seconds.
func Timeout(d time.Duration) Option {
	return func(b *Broker) { b.timeout = d }
}

// New returns the Broker at a URL such as amqp://user:password@host:5672/vhost.
// It does no I/O; Connect reports a bad URL or option.
func New(url string, options ...Option) *Broker {
	b := &Broker{urls: []string{url}, timeout: defaultTimeout, logger: slog.New(slog.DiscardHandler)}
	for _, option := range options {
		option(b)
	}
	return b
}

// Connect implements [driver.Broker].
func (b *Broker) Connect(ctx context.Context, client driver.Client) (driver.Conn, error) {
	members, err := b.check(client.Prefix)
	if err != nil {
		return nil, fmt.Errorf("rabbitmq: %w", err)
	}
	client.Logger = cmp.Or(client.Logger, slog.Default())
	own := *b // since clients with different loggers may share b
	own.logger = client.Logger
	c := newConn(&own, client, members[0].Vhost)
	if err := c.start(ctx); err != nil {
		_ = c.Close(ctx)
		return nil, err
	}
	return c, nil
}

// check returns the parsed URLs, unless they, an option or the prefix are bad.
func (b *Broker) check(prefix string) (members []amqp.URI, err error) {
	if b.timeout < time.Millisecond {
		return nil, fmt.Errorf("timeout %s is under a millisecond", b.timeout)
	}
	if len(prefix) > longestPrefix || strings.HasPrefix(prefix, "amq.") || strings.ContainsAny(prefix, "\r\n") {
		return nil, fmt.Errorf("prefix %q is over %d bytes, starts with amq. or holds a line break", prefix, longestPrefix)
	}
	for _, url := range b.urls {
		uri, err := parseURL(url)
		if err != nil {
			return nil, err
		}
		if b.tls != nil && uri.Scheme != "amqps" {
			return nil, errors.New("the TLS option needs amqps:// URLs")
		}
		members = append(members, uri)
	}
	return members, nil
}
