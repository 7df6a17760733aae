package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	natsio "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/outage"
)

// timeout is how long the server may take to answer. A cluster needs a few seconds to elect a leader.
const timeout = 10 * time.Second

// Broker is a [driver.Broker] for one NATS server or cluster.
type Broker struct {
	url     string
	options []natsio.Option
}

// New returns the Broker at a URL such as nats://user:password@host:4222, or tls://host:4222. It may
// list several members of a cluster, with commas between. The options are those of nats.go, such as
// UserCredentials and RootCAs, except that the driver decides how a connection is restored.
//
// New does no I/O; Connect reports a bad URL or option.
func New(url string, options ...natsio.Option) *Broker { return &Broker{url, options} }

// Connect implements [driver.Broker].
func (b *Broker) Connect(ctx context.Context, client driver.Client) (driver.Conn, error) {
	client.Logger = cmp.Or(client.Logger, slog.Default())
	link := outage.NewTracker(client.Logger, "nats")
	var c *conn
	err := retry(ctx, func() error {
		s, err := b.open(ctx, client)
		if err == nil {
			c, err = newConn(ctx, s, link)
		}
		if !errors.Is(err, driver.ErrRefused) {
			_ = link.Report(err)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("nats: %w", err)
	}
	return c, nil
}

// A session is a connection, and the names of one prefix on it.
type session struct {
	nc      *natsio.Conn
	js      jetstream.JetStream
	names   names
	version version
	logger  *slog.Logger
}

// open makes one attempt. From then on the session reconnects by itself.
func (b *Broker) open(ctx context.Context, client driver.Client) (*session, error) {
	hosts, err := hostsOf(b.url)
	if err != nil {
		return nil, err
	}
	logger := cmp.Or(client.Logger, slog.Default())
	defaults := []natsio.Option{
		natsio.Name(client.Name), natsio.PingInterval(timeout / 3), natsio.MaxPingsOutstanding(3), natsio.FlusherTimeout(timeout),
		natsio.ErrorHandler(func(_ *natsio.Conn, _ *natsio.Subscription, err error) {
			logger.Warn("nats reports an error", "error", err)
		}),
	}
	// Nothing is buffered during an outage, since a caller must learn that its message was not sent.
	fixed := []natsio.Option{
		natsio.MaxReconnects(-1), natsio.ReconnectWait(250 * time.Millisecond), natsio.ReconnectBufSize(-1),
		natsio.IgnoreAuthErrorAbort(), natsio.RetryOnFailedConnect(false),
	}
	nc, err := natsio.Connect(b.url, slices.Concat(defaults, b.options, fixed)...)
	if err != nil {
		if !isUnreachable(err) {
			err = refusal{err}
		}
		return nil, fmt.Errorf("connect to %s: %w", hosts, err)
	}
	s := &session{nc: nc, names: newNames(client.Prefix), version: version(nc.ConnectedServerVersion()), logger: logger}
	if s.js, err = jetstream.New(nc); err == nil {
		err = s.call(ctx, func(ctx context.Context) error { _, err := s.js.AccountInfo(ctx); return err })
	}
	if errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
		err = fmt.Errorf("%w: JetStream is off for this server or account; start the server with -js, and enable it for the account", driver.ErrRefused)
	}
	if err != nil {
		nc.Close()
		return nil, err
	}
	return s, nil
}

// A refusal is an error that waiting does not mend.
type refusal struct{ error }

func (r refusal) Unwrap() []error { return []error{driver.ErrRefused, r.error} }

// hostsOf checks a list of URLs, with errors that, unlike the library's, do not show a password.
func hostsOf(list string) (string, error) {
	var hosts []string
	for address := range strings.SplitSeq(list, ",") {
		if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
			address = "nats://" + address
		}
		u, err := url.Parse(address)
		if err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) {
			return "", refusal{errors.New("the URL must be such as nats://user:password@host:4222, with any of , / ? # or % in the password escaped")}
		}
		hosts = append(hosts, u.Host)
	}
	return strings.Join(hosts, ", "), nil
}

func isUnreachable(err error) bool {
	network, ofNetwork := errors.AsType[*net.OpError](err)
	return ofNetwork && network.Op != "remote error" || // That is the refusal of a certificate.
		errors.Is(err, natsio.ErrNoServers) || errors.Is(err, io.EOF) ||
		errors.Is(err, natsio.ErrMaxConnectionsExceeded) || errors.Is(err, natsio.ErrMaxAccountConnectionsExceeded)
}

// The server's codes for which the library has no name.
const (
	codeNoPeers      jetstream.ErrorCode = 10005
	codeNoMemory     jetstream.ErrorCode = 10028
	codeNoStorage    jetstream.ErrorCode = 10047
	codeNotClustered jetstream.ErrorCode = 10074
)

// call bounds requests to JetStream, and marks the errors that only an operator can mend.
func (s *session) call(ctx context.Context, requests func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	before := s.nc.LastError()
	err := requests(ctx)
	api, _ := errors.AsType[*jetstream.APIError](err)
	switch last := s.nc.LastError(); {
	case err == nil:
	case last != before && errors.Is(last, natsio.ErrPermissionViolation) && strings.Contains(last.Error(), `"$`): //nolint:errorlint // The request itself has only timed out.
		return fmt.Errorf("%w: %w", driver.ErrRefused, last)
	case api != nil && api.ErrorCode == codeNoPeers:
		return fmt.Errorf("a new stream needs three members of the cluster: %w", err)
	case api != nil && (api.Code == 400 || api.ErrorCode == codeNoMemory || api.ErrorCode == codeNoStorage):
		return fmt.Errorf("%w: %w", driver.ErrRefused, err)
	}
	return err
}

// retry waits out an outage until ctx ends.
func retry(ctx context.Context, try func() error) error {
	return outage.Retry(ctx, func() error {
		err := try()
		if errors.Is(err, driver.ErrRefused) { // Not ErrConnectionClosed, which the library also gives for a flush that an outage cuts short.
			return outage.Permanent(err)
		}
		return err
	})
}
