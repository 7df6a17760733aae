package rabbit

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

var errBadManagementURL = errors.New("malformed management URL: want one such as http://host:15672 or https://host:15671/path, " +
	"with reserved characters percent-encoded in any user name and password")

// management is RabbitMQ's HTTP API.
type management struct {
	client *http.Client
	// servers are tried in order.
	servers []apiServer
	// secret has no value unless it is to replace the servers' passwords.
	secret func(context.Context) (secret, error)
}

// An apiServer keeps the credentials out of base, which errors quote.
type apiServer struct{ base, vhost, user, password string }

func newManagement(b *Broker, override string) (*management, error) {
	// No proxy is used and no redirect followed, since either would take the
	// credentials to where they were not meant to go.
	m := &management{secret: b.secret, client: &http.Client{
		Timeout:       b.timeout,
		Transport:     &http.Transport{DisableKeepAlives: true, TLSClientConfig: b.tls.Clone()},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for _, amqpURL := range b.urls {
		uri, err := parseURL(amqpURL)
		if err != nil {
			return nil, err
		}
		server := apiServer{"http://" + net.JoinHostPort(uri.Host, "15672"), uri.Vhost, uri.Username, uri.Password}
		if uri.Scheme == "amqps" {
			server.base = "https://" + net.JoinHostPort(uri.Host, "15671")
		}
		m.servers = append(m.servers, server)
	}
	if override == "" {
		return m, nil
	}
	return m, m.moveTo(override)
}

// moveTo never passes on the parser's error, which quotes the password.
func (m *management) moveTo(address string) error {
	u, err := url.Parse(address)
	// An @ after the host means that part of a password was taken for the host.
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return errBadManagementURL
	}
	m.servers = m.servers[:1]
	s := &m.servers[0]
	if u.User != nil {
		m.secret = func(context.Context) (secret, error) { return secret{}, nil }
		s.user = u.User.Username()
		s.password, _ = u.User.Password()
	}
	s.base = u.Scheme + "://" + u.Host + strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), "/api")
	return nil
}

func (m *management) queues(ctx context.Context, prefix string) ([]driver.QueueStats, error) {
	current, err := m.secret(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", driver.ErrNoListing, err)
	}
	var failures []error
	for _, server := range m.servers {
		server.password = cmp.Or(current.value, server.password)
		stats, err := m.ask(ctx, server, prefix)
		if err == nil {
			m.markRatesOff(ctx, server, stats)
			return stats, nil
		} else if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		failures = append(failures, err)
	}
	return nil, fmt.Errorf("%w: %w", driver.ErrNoListing, errors.Join(failures...))
}

func (m *management) ask(ctx context.Context, s apiServer, prefix string) ([]driver.QueueStats, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.base+"/api/queues/"+url.PathEscape(s.vhost)+queuesQuery, nil)
	if err != nil {
		return nil, errBadManagementURL
	}
	request.SetBasicAuth(s.user, s.password)
	response, err := m.client.Do(request)
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return nil, fmt.Errorf("%s: %w", s.base, errors.Unwrap(err))
	} else if err != nil {
		return nil, fmt.Errorf("no answer from %s (%w); %s", s.base, errors.Unwrap(err), enableManagement)
	}
	defer response.Body.Close()
	switch code := response.StatusCode; {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return nil, fmt.Errorf(`%s refused the user %q; check its password, and that it has the tag "management" (rabbitmqctl set_user_tags)`, s.base, s.user)
	case code/100 == 3:
		return nil, fmt.Errorf("%s redirects, and the credentials do not follow; give the URL that it leads to (matsctl -management)", s.base)
	case code != http.StatusOK:
		return nil, fmt.Errorf("%s answered with status %d for the vhost %q; %s", s.base, code, s.vhost, enableManagement)
	}
	stats, err := decodeQueues(io.LimitReader(response.Body, longestListing), prefix)
	if err != nil {
		return nil, fmt.Errorf("%s sent no list of queues (%w); %s", s.base, err, enableManagement)
	}
	return stats, nil
}

// markRatesOff tells an idle system from a broker that keeps no rates, since their
// queues are listed alike. Only if no queue has a rate does that cost a request.
func (m *management) markRatesOff(ctx context.Context, s apiServer, stats []driver.QueueStats) {
	if slices.ContainsFunc(stats, func(q driver.QueueStats) bool { return q.InRate+q.OutRate > 0 }) ||
		!slices.ContainsFunc(stats, func(q driver.QueueStats) bool { return !q.UsageUnknown }) || m.ratesMode(ctx, s) != "none" {
		return
	}
	for i := range stats {
		stats[i].RatesOff = true
	}
}

// ratesMode is empty if the server does not say.
func (m *management) ratesMode(ctx context.Context, s apiServer) string {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.base+"/api/overview?columns=rates_mode", nil)
	if err != nil {
		return ""
	}
	request.SetBasicAuth(s.user, s.password)
	response, err := m.client.Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	var overview struct {
		RatesMode string `json:"rates_mode"`
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, longestListing)).Decode(&overview) // the queues' depths still serve
	return overview.RatesMode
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

func decodeQueues(body io.Reader, prefix string) (stats []driver.QueueStats, err error) {
	type details struct{ Rate float64 }
	var rows []struct {
		Name, State string
		Ready       figure `json:"messages_ready"`
		Unacked     figure `json:"messages_unacknowledged"`
		Consumers   figure
		Rates       struct {
			In  details `json:"publish_details"`
			Out details `json:"ack_details"`
		} `json:"message_stats"`
	}
	// The API writes a figure that it lacks in several ways, such as [] for no rates.
	err = json.NewDecoder(body).Decode(&rows)
	if misfit, ok := errors.AsType[*json.UnmarshalTypeError](err); err != nil && (!ok || misfit.Field == "") {
		return nil, err
	}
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
	return stats, nil
}
