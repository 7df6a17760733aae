package rabbit_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// tlsFront puts TLS in front of the shared broker.
func tlsFront(t *testing.T) (amqps string, roots *x509.CertPool) {
	t.Helper()
	server := testserver.Rabbit(t)
	certified := httptest.NewUnstartedServer(nil) // only lends its certificate
	certified.Config.ErrorLog = log.New(io.Discard, "", 0)
	certified.StartTLS()
	certified.Close()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: certified.TLS.Certificates})
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func() {
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			if back, err := net.Dial("tcp", server.Addr()); err == nil {
				go pipe(front, back)
				go pipe(back, front)
			}
		}
	}()
	roots = x509.NewCertPool()
	roots.AddCert(certified.Certificate())
	return strings.NewReplacer("amqp:", "amqps:", server.Addr(), listener.Addr().String()).Replace(server.URL()), roots
}

func TestConnectFailsAtOnceWithoutThePassword(t *testing.T) {
	t.Parallel()
	server := testserver.Rabbit(t)
	noVhost, err := url.Parse(server.URL())
	must(t, err)
	noVhost.Path = "/missing"
	amqps, _ := tlsFront(t)
	for name, test := range map[string]struct {
		broker *rabbit.Broker
		want   string
	}{
		"credentials":       {rabbit.New("amqp://guest:hunter2@" + server.Addr()), "ACCESS_REFUSED"},
		"vhost":             {rabbit.New(noVhost.String()), "NOT_ALLOWED"},
		"bad escape":        {rabbit.New("amqp://guest:hunter2%zz@" + server.Addr()), "malformed URL"},
		"slash in password": {rabbit.New("amqp://" + server.Addr() + "/hunter2@" + server.Addr()), "malformed URL"},
		"scheme":            {rabbit.New("http://guest:hunter2@" + server.Addr()), "malformed URL"},
		"fallback":          {rabbit.New(server.URL(), rabbit.Fallback("hunter2")), "malformed URL"},
		"certificate":       {rabbit.New(amqps), "certificate"},
		"missing CA file":   {rabbit.New(amqps + "?cacertfile=missing.pem"), "missing.pem"},
		"TLS without amqps": {rabbit.New(server.URL(), rabbit.TLS(&tls.Config{})), "amqps"},
		"timeout":           {rabbit.New(server.URL(), rabbit.Timeout(0)), "timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var logs bytes.Buffer
			_, err := test.broker.Connect(ctx, driver.Client{Logger: slog.New(slog.NewTextHandler(&logs, nil))})
			must(t, ctx.Err())
			wantError(t, err, test.want)
			if all := err.Error() + logs.String(); strings.Contains(all, "hunter2") {
				t.Errorf("the password shows in %q", all)
			}
		})
	}
}

func TestTLSAndFallback(t *testing.T) {
	t.Parallel()
	amqps, roots := tlsFront(t)
	dead, deadURL := proxied(t)
	dead.Refuse(true)
	c := drivertest.ConnectBroker(t, rabbit.New(strings.Replace(deadURL, "amqp:", "amqps:", 1),
		rabbit.Fallback(amqps), rabbit.TLS(&tls.Config{RootCAs: roots})))
	deliveries, _ := c.Listen(replies, 1)
	c.Send(replies, "m")
	c.Expect(deliveries, "m")
}

func TestCutDuringLoginIsNotTakenForBadCredentials(t *testing.T) {
	t.Parallel()
	proxy, url := proxied(t)
	cut := proxy.CutAfter([]byte("PLAIN"))
	c := drivertest.ConnectBroker(t, rabbit.New(url))
	drivertest.Await(t, cut)
	must(t, c.Health())
}

func TestConnectToSilentBrokerEndsWithItsContext(t *testing.T) {
	t.Parallel()
	proxy, url := proxied(t)
	proxy.Stall(true)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := rabbit.New(url, rabbit.Timeout(time.Hour)).Connect(ctx, driver.Client{Logger: slog.New(slog.DiscardHandler)})
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want context.DeadlineExceeded", err)
	}
}
