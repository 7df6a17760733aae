package rabbit

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
)

// The conformance suite for Admin runs in package admin, whose broker has the
// management plugin.

func listFrom(t *testing.T, managementURL string) ([]driver.QueueStats, error) {
	t.Helper()
	a, err := New("amqp://shop:secret@unused/").Admin(driver.Client{Prefix: "mats."}, managementURL)
	if err != nil {
		t.Fatal(err)
	}
	return a.Queues(t.Context())
}

func TestManagementListing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "shop" || password != "secret" || r.URL.EscapedPath() != "/api/queues/%2F" {
			t.Errorf("%s asked for %s", user, r.URL)
		}
		_, _ = io.WriteString(w, `[{"name": "mats.new", "message_stats": []}, {"name": "foreign"},
			{"name": "mats.odd", "messages_ready": "", "messages_unacknowledged": null, "consumers": []},
			{"name": "mats.down", "state": "down", "messages_ready": 0, "messages_unacknowledged": 0, "consumers": 0},
			{"name": "mats.totals", "messages_ready": 4, "messages_unacknowledged": 0},
			{"name": "mats.busy", "messages_ready": 3, "messages_unacknowledged": 2, "consumers": 1,
			 "message_stats": {"publish_details": {"rate": 1.5}, "ack_details": {"rate": 0.5}}}]`)
	}))
	defer server.Close()
	got, err := listFrom(t, server.URL)
	want := []driver.QueueStats{
		{Name: "new", DepthUnknown: true, UsageUnknown: true},
		{Name: "odd", DepthUnknown: true, UsageUnknown: true},
		{Name: "down", DepthUnknown: true, UsageUnknown: true},
		{Name: "totals", Ready: 4, UsageUnknown: true},
		{Name: "busy", Ready: 3, Unacked: 2, Consumers: 1, InRate: 1.5, OutRate: 0.5},
	}
	for i := range want {
		want[i].Lag = statisticsInterval
	}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestManagementTakesTheCurrentSecret(t *testing.T) {
	logins := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		logins <- user + ":" + password
		_, _ = io.WriteString(w, "[]")
	}))
	defer server.Close()
	var token string
	broker := New("amqp://shop:unused@unused/", Credentials(func(context.Context) (string, time.Time, error) { return token, time.Time{}, nil }))
	open := func(address string) driver.Admin {
		a, err := broker.Admin(driver.Client{}, address)
		if err != nil {
			t.Fatal(err)
		}
		return a
	}
	plain, withUser := open(server.URL), open(strings.Replace(server.URL, "://", "://oncall:own@", 1))
	wantLogin := func(a driver.Admin, want string) {
		t.Helper()
		if _, err := a.Queues(t.Context()); err != nil {
			t.Fatal(err)
		} else if got := <-logins; got != want {
			t.Errorf("it logged in as %s, want %s", got, want)
		}
	}
	for _, token = range []string{"first", "second"} {
		wantLogin(plain, "shop:"+token)
	}
	token = ""
	wantLogin(withUser, "oncall:own")
	if _, err := plain.Queues(t.Context()); !errors.Is(err, driver.ErrNoListing) || !strings.Contains(err.Error(), "get credentials") {
		t.Errorf("without a secret it gave %v", err)
	}
}

func TestManagementErrorsSayWhatToDo(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
	defer elsewhere.Close()
	answer := func(code int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", elsewhere.URL)
			w.WriteHeader(code)
			_, _ = io.WriteString(w, body)
		}
	}
	const enable = "rabbitmq-plugins enable rabbitmq_management"
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    string
	}{
		"hangs up":      {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, enable},
		"not found":     {answer(http.StatusNotFound, ""), enable},
		"a web page":    {answer(http.StatusOK, "<html>"), enable},
		"other JSON":    {answer(http.StatusOK, `{"a": 1}`), enable},
		"user sans tag": {answer(http.StatusUnauthorized, ""), "set_user_tags"},
		"redirect":      {answer(http.StatusTemporaryRedirect, ""), "redirects"},
	} {
		server := httptest.NewServer(c.handler)
		_, err := listFrom(t, strings.Replace(server.URL, "://", "://oncall:secret@", 1))
		server.Close()
		if !errors.Is(err, driver.ErrNoListing) || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want ErrNoListing with %q and no password", name, err, c.want)
		}
	}
}
