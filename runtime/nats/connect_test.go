package nats_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	natsio "github.com/nats-io/nats.go"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/nats"
)

var (
	work    = driver.Queue{Name: "Order.place"}
	quick   = driver.Queue{Name: "Order.place~transient", Kind: driver.Transient}
	replies = driver.Queue{Name: "replies", Kind: driver.Private}
	news    = driver.Queue{Name: "Order.placed", Kind: driver.Topic}
	quiet   = driver.Client{Name: "test", Prefix: "mats.", Logger: slog.New(slog.DiscardHandler)}
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantRefusal(t *testing.T, broker *nats.Broker, cause string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	_, err := broker.Connect(ctx, quiet)
	if text := fmt.Sprint(err); !errors.Is(err, driver.ErrRefused) || !strings.Contains(text, cause) || strings.Contains(text, "secret") {
		t.Errorf("got %v, want a refusal with %q and without the password", err, cause)
	}
}

func TestWhatWaitingCannotMendIsRefused(t *testing.T) {
	t.Parallel()
	for _, url := range []string{"", "amqp://u:secret@127.0.0.1", "nats://u:secret%@127.0.0.1", "nats://u:1/secret@127.0.0.1", `"nats://u:secret@127.0.0.1"`} {
		wantRefusal(t, nats.New(url), "the URL must be")
	}
	bare := testserver.OwnNATS(t, testserver.NATSWithoutJetStream())
	wantRefusal(t, nats.New(bare.URL()), "JetStream is off")
	wantRefusal(t, nats.New(bare.URL(), natsio.UserCredentials(filepath.Join(t.TempDir(), "absent.creds"))), "absent.creds")
}

// The service has the permissions that the manual gives.
func TestCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	lender := httptest.NewTLSServer(nil) // of a certificate for the loopback address
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	check(t, err)
	file := filepath.Join(t.TempDir(), "server.pem")
	check(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	server := testserver.OwnNATS(t, testserver.NATSConfig(fmt.Sprintf(`tls { cert_file: %q, key_file: %[1]q }
		authorization { users: [
			{user: service, password: secret, permissions: {
				publish: ["*.~queue.>", "*.~delayed.>", "*.~private.>", "*.~topic.>", "$JS.>", "$KV.>", "$O.>", "_INBOX.>"], subscribe: ["*.~call.>", "_INBOX.>"]}}
			{user: reader, password: secret, permissions: {publish: "nothing"}}
		]}`, file)))
	as := func(user string) string { return "tls://" + user + "@" + server.Addr() }

	wantRefusal(t, nats.New(as("service:secret")), "certificate")
	wantRefusal(t, nats.New(as("service:secret2"), natsio.RootCAs(file)), "Authorization Violation")
	c := drivertest.ConnectBroker(t, nats.New(as("service:secret"), natsio.RootCAs(file)))
	deliveries, _ := c.ListenTo(driver.Source{Queue: work, Prefetch: 1, Plain: true, Lock: "lock"})
	c.Send(work, "1", "2")
	c.Expect(deliveries, "1").Ack()
	c.Expect(deliveries, "2")
	wantRefusal(t, nats.New(as("reader:secret"), natsio.RootCAs(file)), "Permissions Violation")
}

func TestConnectWaitsForTheServer(t *testing.T) {
	t.Parallel()
	proxy := newProxy(t, testserver.NATS(t))
	proxy.Refuse(true)
	go func() {
		testserver.Eventually(t, "two attempts", func() bool { return proxy.Refused() >= 2 })
		proxy.Refuse(false)
	}()
	drivertest.ConnectBroker(t, nats.New(proxy.Addr())).Send(work, "m")

	proxy.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := nats.New(proxy.Addr()).Connect(ctx, quiet); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), proxy.Addr()) {
		t.Errorf("with nothing listening, got %v", err)
	}
}

func TestTheServerSetsTheSizeLimit(t *testing.T) {
	t.Parallel()
	const limit = 300_000
	c := drivertest.ConnectBroker(t, nats.New(testserver.OwnNATS(t, testserver.NATSConfig(fmt.Sprint("max_payload: ", limit))).URL()))
	limits := c.Limits()
	largest := driver.Message{
		To: work, ID: strings.Repeat("\n", limits.NameSize), Delay: time.Millisecond,
		Headers: map[string]string{"h": strings.Repeat("\n", limits.HeaderSize-17)}, Body: make([]byte, limits.BodySize),
	}
	if err := drivertest.Await(t, c.Post(largest)); err != nil || limits.BodySize < limit*3/4 {
		t.Errorf("the limit is %d, and a message of that size got %v", limits.BodySize, err)
	}
}

func TestAnyNameIsAQueueOfItsOwn(t *testing.T) {
	t.Parallel()
	c := drivertest.ConnectBroker(t, nats.New(testserver.NATS(t).URL()))
	names := []string{"a.b", "a_b", "A.b", "a.*", "a.>", "a..b", ".a.", "a b", "a%20b", "blå/bær", strings.Repeat("é", 120)}
	for _, name := range names {
		c.Send(driver.Queue{Name: name}, name)
	}
	admin, err := nats.New(testserver.NATS(t).URL()).Admin(driver.Client{Prefix: c.Prefix}, "")
	check(t, err)
	queues, err := admin.Queues(t.Context())
	check(t, err)
	for _, q := range queues {
		deliveries, _ := c.Listen(driver.Queue{Name: q.Name}, 1)
		c.Expect(deliveries, q.Name)
	}
	if len(queues) != len(names) {
		t.Errorf("got %d queues for %d names", len(queues), len(names))
	}
}
