// Package management lists queues through RabbitMQ's HTTP API.
package management

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// enable_queue_totals has a broker whose metrics collector is off give the depths.
	queuesQuery = "?enable_queue_totals=true&columns=name,state,messages_ready,messages_unacknowledged,consumers," +
		"message_stats.publish_details.rate,message_stats.ack_details.rate"
	// longestListing has room for a quarter of a million queues.
	longestListing = 64 << 20

	enableManagement = `enable RabbitMQ's management API with "rabbitmq-plugins enable rabbitmq_management", ` +
		"or give its URL if it is elsewhere (matsctl -management)"
)

var errBadURL = errors.New("malformed management URL: want one such as http://host:15672 or https://host:15671/path, " +
	"with reserved characters percent-encoded in any user name and password")

// A Client is safe for concurrent use.
type Client struct {
	http *http.Client
	// servers are tried in order.
	servers []server
	// password returns an empty text unless it is to replace the servers' passwords.
	password func(context.Context) (string, error)
}

// A server keeps the credentials out of base, which errors quote.
type server struct{ base, vhost, user, password string }

// Config says how to reach the API.
type Config struct {
	// Members are the brokers, each of which may serve the API on its default port.
	Members []amqp.URI
	// URL, if not empty, is where the API is instead.
	URL string
	// Password returns what replaces the passwords of Members, or an empty text.
	Password func(context.Context) (string, error)
	TLS      *tls.Config
	Timeout  time.Duration
}

// New does no I/O.
func New(config Config) (*Client, error) {
	// No proxy is used and no redirect followed, since either would take the
	// credentials to where they were not meant to go.
	c := &Client{password: config.Password, http: &http.Client{
		Timeout:       config.Timeout,
		Transport:     &http.Transport{DisableKeepAlives: true, TLSClientConfig: config.TLS.Clone()},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for _, uri := range config.Members {
		base := "http://" + net.JoinHostPort(uri.Host, "15672")
		if uri.Scheme == "amqps" {
			base = "https://" + net.JoinHostPort(uri.Host, "15671")
		}
		c.servers = append(c.servers, server{base, uri.Vhost, uri.Username, uri.Password})
	}
	if config.URL == "" {
		return c, nil
	}
	return c, c.moveTo(config.URL)
}

// moveTo never passes on the parser's error, which quotes the password.
func (c *Client) moveTo(address string) error {
	u, err := url.Parse(address)
	// An @ after the host means that part of a password was taken for the host.
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return errBadURL
	}
	c.servers = c.servers[:1]
	s := &c.servers[0]
	if u.User != nil {
		c.password = func(context.Context) (string, error) { return "", nil }
		s.user = u.User.Username()
		s.password, _ = u.User.Password()
	}
	s.base = u.Scheme + "://" + u.Host + strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), "/api")
	return nil
}

// Queues implements [driver.Admin.Queues] for the queues under the prefix.
func (c *Client) Queues(ctx context.Context, prefix string) ([]driver.QueueStats, error) {
	password, err := c.password(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", driver.ErrNoListing, err)
	}
	var failures []error
	for _, s := range c.servers {
		s.password = cmp.Or(password, s.password)
		var rows []queueRow
		err := c.get(ctx, s, "queues/"+url.PathEscape(s.vhost)+queuesQuery, &rows)
		if err == nil {
			stats := statsOf(rows, prefix)
			c.markRatesOff(ctx, s, stats)
			return stats, nil
		} else if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		failures = append(failures, err)
	}
	return nil, fmt.Errorf("%w: %w", driver.ErrNoListing, errors.Join(failures...))
}

// get decodes a resource of the API into answer. Its errors say what an operator can do.
func (c *Client) get(ctx context.Context, s server, resource string, answer any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.base+"/api/"+resource, nil)
	if err != nil {
		return errBadURL
	}
	request.SetBasicAuth(s.user, s.password)
	response, err := c.http.Do(request)
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return fmt.Errorf("%s: %w", s.base, errors.Unwrap(err))
	} else if err != nil {
		return fmt.Errorf("no answer from %s (%w); %s", s.base, errors.Unwrap(err), enableManagement)
	}
	defer response.Body.Close()
	switch code := response.StatusCode; {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return fmt.Errorf(`%s refused the user %q; check its password, and that it has the tag "management" (rabbitmqctl set_user_tags)`, s.base, s.user)
	case code/100 == 3:
		return fmt.Errorf("%s redirects, and the credentials do not follow; give the URL that it leads to (matsctl -management)", s.base)
	case code != http.StatusOK:
		return fmt.Errorf("%s answered with status %d for the vhost %q; %s", s.base, code, s.vhost, enableManagement)
	}
	// The API writes a field that it lacks in several ways, such as [] for no rates.
	err = json.NewDecoder(io.LimitReader(response.Body, longestListing)).Decode(answer)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); err != nil && (!ok || mismatch.Field == "") {
		return fmt.Errorf("%s sent no list of queues (%w); %s", s.base, err, enableManagement)
	}
	return nil
}

// markRatesOff tells an idle system from a broker that keeps no rates, since their
// queues are listed alike. Only if no queue has a rate does that cost a request.
func (c *Client) markRatesOff(ctx context.Context, s server, stats []driver.QueueStats) {
	if slices.ContainsFunc(stats, func(q driver.QueueStats) bool { return q.InRate+q.OutRate > 0 }) ||
		!slices.ContainsFunc(stats, func(q driver.QueueStats) bool { return !q.UsageUnknown }) {
		return
	}
	var overview struct {
		RatesMode string `json:"rates_mode"`
	}
	_ = c.get(ctx, s, "overview?columns=rates_mode", &overview) // the queues' depths still serve
	for i := range stats {
		stats[i].RatesOff = overview.RatesMode == "none"
	}
}

// A figure is a count that the API may leave out, or give as something other than a number.
type figure struct {
	n     int
	known bool
}

func (f *figure) UnmarshalJSON(text []byte) error {
	n, err := strconv.Atoi(string(text))
	*f = figure{n, err == nil}
	return nil
}

// outOfService are the states in which a queue's figures are old, if it has any.
var outOfService = []string{"down", "crashed", "stopped", "minority"}

// A queueRow is a queue as the API lists it.
type queueRow struct {
	Name, State string
	Ready       figure `json:"messages_ready"`
	Unacked     figure `json:"messages_unacknowledged"`
	Consumers   figure
	Rates       struct {
		In  struct{ Rate float64 } `json:"publish_details"`
		Out struct{ Rate float64 } `json:"ack_details"`
	} `json:"message_stats"`
}

func statsOf(rows []queueRow, prefix string) (stats []driver.QueueStats) {
	for _, row := range rows {
		name, ours := strings.CutPrefix(row.Name, prefix)
		if !ours {
			continue
		}
		s := driver.QueueStats{Name: name, DepthUnknown: true, UsageUnknown: true}
		inService := !slices.Contains(outOfService, row.State)
		if inService && row.Ready.known && row.Unacked.known {
			s.Ready, s.Unacked, s.DepthUnknown = row.Ready.n, row.Unacked.n, false
		}
		if inService && row.Consumers.known { // a queue that has been idle has no rates
			s.Consumers, s.InRate, s.OutRate, s.UsageUnknown = row.Consumers.n, row.Rates.In.Rate, row.Rates.Out.Rate, false
		}
		stats = append(stats, s)
	}
	return stats
}
