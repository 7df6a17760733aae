package rabbit_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/rabbit"
)

// One broker takes passwords, OAuth 2 tokens and client certificates.
func TestBrokerLogins(t *testing.T) {
	t.Parallel()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	must(t, err)
	authority := certify(t, "authority", nil)
	own := certify(t, "broker", authority)
	server := testserver.OwnRabbit(t,
		testserver.RabbitPlugins("rabbitmq_auth_backend_oauth2", "rabbitmq_auth_mechanism_ssl"),
		testserver.RabbitTLS(authority.certFile, own.certFile, own.keyFile),
		testserver.RabbitConfig(
			"auth_backends.1 = internal", "auth_backends.2 = rabbit_auth_backend_oauth2",
			"auth_oauth2.resource_server_id = rabbitmq", "auth_oauth2.signing_keys.static = "+writePEM(t, "PUBLIC KEY", public),
			"auth_mechanisms.1 = PLAIN", "auth_mechanisms.2 = EXTERNAL", "ssl_cert_login_from = common_name",
			"ssl_options.verify = verify_peer", "ssl_options.fail_if_no_peer_cert = true"))

	for name, test := range map[string]func(*testing.T, *issuer){
		"tokens are renewed on open connections": tokensAreRenewed,
		"a failing issuer is an outage":          failingIssuerIsOutage,
		"a refused token is not shown":           refusedTokenIsNotShown,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, &issuer{key: key, url: "amqp://" + server.Addr()})
		})
	}
	t.Run("certificates", func(t *testing.T) {
		t.Parallel()
		clientCertificates(t, server.TLSAddr(), authority)
	})
}

// tokenLife leaves a loaded machine several seconds for each renewal.
const tokenLife = 10 * time.Second

// tokenHeader starts every token.
var tokenHeader = base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"RS256","kid":"static","typ":"JWT"}`))

// An issuer signs tokens for the broker at url, and keeps the log of those who use them.
type issuer struct {
	key *rsa.PrivateKey
	url string

	mu  sync.Mutex
	log strings.Builder
}

func (i *issuer) Write(line []byte) (int, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.log.Write(line)
}

func (i *issuer) logged() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.log.String()
}

func (i *issuer) token(context.Context) (string, time.Time, error) {
	expires := time.Now().Add(tokenLife).Truncate(time.Second)
	claims := fmt.Appendf(nil, `{"sub":"orders","aud":["rabbitmq"],"exp":%d,`+
		`"scope":["rabbitmq.configure:*/*","rabbitmq.read:*/*","rabbitmq.write:*/*"]}`, expires.Unix())
	signed := tokenHeader + "." + base64.RawURLEncoding.EncodeToString(claims)
	hash := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, i.key, crypto.SHA256, hash[:])
	return signed + "." + base64.RawURLEncoding.EncodeToString(signature), expires, err
}

// A loggedBroker's clients log to its issuer.
type loggedBroker struct {
	*rabbit.Broker
	issuer *issuer
}

func (b loggedBroker) Connect(ctx context.Context, client driver.Client) (driver.Conn, error) {
	client.Logger = slog.New(slog.NewTextHandler(b.issuer, &slog.HandlerOptions{Level: slog.LevelDebug}))
	return b.Broker.Connect(ctx, client)
}

// broker fails the test if a token gets into the log.
func (i *issuer) broker(t *testing.T, options ...rabbit.Option) loggedBroker {
	t.Cleanup(func() { wantNoToken(t, i.logged()) })
	return loggedBroker{rabbit.New(i.url, options...), i}
}

func wantNoToken(t *testing.T, text string) {
	t.Helper()
	if strings.Contains(text, tokenHeader) {
		t.Errorf("a token shows in %q", text)
	}
}

func tokensAreRenewed(t *testing.T, i *issuer) {
	// Like most libraries, this one hands out a token until it is getting old.
	var mu sync.Mutex
	var token string
	var expires time.Time
	broker := i.broker(t, rabbit.Credentials(func(ctx context.Context) (_ string, _ time.Time, err error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Until(expires) < tokenLife*6/10 {
			token, expires, err = i.token(ctx)
		}
		return token, expires, err
	}))
	c := drivertest.ConnectBroker(t, broker)
	deliveries, _ := c.Listen(work, 2)
	c.Send(work, "held")
	held := c.Expect(deliveries, "held")

	letters := driver.Queue{Name: "letters"}
	c.Send(letters, "letter")
	admin, err := broker.Admin(driver.Client{Prefix: c.Prefix}, "")
	must(t, err)
	reader, err := admin.Open(t.Context(), letters.Name)
	must(t, err)

	n, end := 0, time.Now().Add(tokenLife*3/2)
	testserver.Eventually(t, "messages to outlast the first token", func() bool {
		n++
		c.Send(work, fmt.Sprint(n))
		c.Expect(deliveries, fmt.Sprint(n)).Ack()
		return time.Now().After(end)
	})
	// The broker checks the token again for a queue that is new to a connection.
	later, _ := c.Listen(quick, 1)
	c.Send(quick, "later")
	c.Expect(later, "later")
	if read, err := reader.Next(t.Context(), 1); err != nil || len(read) != 1 {
		t.Errorf("a reader that is older than a token read %d messages: %v", len(read), err)
	}
	must(t, reader.Close(t.Context()))
	if held.Lost() || i.logged() != "" {
		t.Errorf("the held message was lost: %t; the log has %q", held.Lost(), i.logged())
	}
}

func failingIssuerIsOutage(t *testing.T, i *issuer) {
	var calls atomic.Int32
	var down atomic.Bool
	c := drivertest.ConnectBroker(t, i.broker(t, rabbit.Timeout(tokenLife), rabbit.Credentials(func(ctx context.Context) (string, time.Time, error) {
		switch n := calls.Add(1); {
		case n == 1 || down.Load():
			return "", time.Time{}, errors.New("the issuer is down")
		case n == 2:
			return "", time.Time{}, nil
		case n == 3:
			return tokenHeader, time.Now().Add(-time.Hour), nil
		}
		return i.token(ctx)
	})))
	deliveries, _ := c.Listen(work, 1)

	down.Store(true)
	testserver.Eventually(t, "a warning", func() bool { return strings.Contains(i.logged(), `"rabbitmq credentials"`) })
	awaitUnhealthy(t, c, "the issuer is down")
	declared := make(chan error, 1)
	go func() { declared <- c.Declare(t.Context(), []driver.Queue{quick}, nil) }()

	down.Store(false)
	must(t, drivertest.Await(t, declared))
	awaitHealthy(t, c)
	c.Send(work, "after")
	c.Expect(deliveries, "after")
}

func refusedTokenIsNotShown(t *testing.T, i *issuer) {
	var forged atomic.Bool
	broker := i.broker(t, rabbit.Credentials(func(ctx context.Context) (string, time.Time, error) {
		token, expires, err := i.token(ctx)
		if forged.Load() {
			token = token[:len(token)-10] + "AAAAAAAAAA"
		}
		return token, expires, err
	}))
	c := drivertest.ConnectBroker(t, broker)
	forged.Store(true)
	_, err := broker.Connect(t.Context(), driver.Client{})
	wantError(t, err, "ACCESS_REFUSED")
	wantNoToken(t, err.Error())

	awaitUnhealthy(t, c, "ACCESS_REFUSED")
	forged.Store(false)
	awaitHealthy(t, c)
}

func TestHangingCredentialsAreAskedAgain(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	broker := rabbit.New("amqp://guest:wrong@"+testserver.Rabbit(t).Addr(), rabbit.Timeout(2*time.Second),
		rabbit.Credentials(func(context.Context) (string, time.Time, error) {
			if calls.Add(1) == 1 {
				<-t.Context().Done() // heedless of its own context
			}
			return "guest", time.Time{}, nil
		}))
	drivertest.ConnectBroker(t, broker)
}

func clientCertificates(t *testing.T, addr string, authority *certificate) {
	guest, stranger := certify(t, "guest", authority), certify(t, "stranger", authority)
	// Go offers only a certificate whose authority has a name that the server lists.
	forged, foreign := certify(t, "guest", certify(t, "authority", nil)), certify(t, "guest", certify(t, "other", nil))
	roots := x509.NewCertPool()
	roots.AddCert(authority.Leaf)
	const external = "auth_mechanism=external"

	for name, c := range map[string]struct {
		certificate *certificate
		user, query string
		want        string
	}{
		"with a password":   {guest, "guest:guest@", "", ""},
		"EXTERNAL":          {guest, "nobody:wrong@", external, ""},
		"unknown user":      {stranger, "", external, "ACCESS_REFUSED"},
		"missing":           {nil, "guest:guest@", "", "certificate"},
		"forged":            {forged, "guest:guest@", "", "certificate"},
		"another authority": {foreign, "", external, "certificate"},
	} {
		base := "amqps://" + c.user + addr + "/?" + c.query
		config, files := &tls.Config{RootCAs: roots}, url.Values{"cacertfile": {authority.certFile}}
		if c.certificate != nil {
			config.Certificates = []tls.Certificate{c.certificate.Certificate}
			files.Set("certfile", c.certificate.certFile)
			files.Set("keyfile", c.certificate.keyFile)
		}
		older := config.Clone()
		older.MaxVersion = tls.VersionTLS12
		for way, broker := range map[string]*rabbit.Broker{
			"option":  rabbit.New(base, rabbit.TLS(config)),
			"TLS 1.2": rabbit.New(base, rabbit.TLS(older)),
			"URL":     rabbit.New(base + "&" + files.Encode()),
		} {
			t.Run(name+"/"+way, func(t *testing.T) {
				if c.want == "" {
					client := drivertest.ConnectBroker(t, broker)
					deliveries, _ := client.Listen(replies, 1)
					client.Send(replies, "m")
					client.Expect(deliveries, "m")
					return
				}
				ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
				defer cancel()
				_, err := broker.Connect(ctx, driver.Client{Logger: quiet})
				if ctx.Err() != nil {
					t.Fatalf("the refusal was taken for an outage: %v", err)
				}
				wantError(t, err, c.want)
			})
		}
	}
}

type certificate struct {
	tls.Certificate
	certFile, keyFile string
}

// certify returns a certificate for the loopback address, or an authority if by is nil.
func certify(t *testing.T, name string, by *certificate) *certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		BasicConstraintsValid: true, IsCA: by == nil,
	}
	parent, signer := template, crypto.PrivateKey(key)
	if by != nil {
		parent, signer = by.Leaf, by.PrivateKey
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	c := &certificate{certFile: writePEM(t, "CERTIFICATE", signed), keyFile: writePEM(t, "PRIVATE KEY", private)}
	c.Certificate, err = tls.LoadX509KeyPair(c.certFile, c.keyFile)
	must(t, err)
	return c
}

func writePEM(t *testing.T, kind string, content []byte) (file string) {
	t.Helper()
	file = filepath.Join(t.TempDir(), "file.pem")
	must(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600))
	return file
}
