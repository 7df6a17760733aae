package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
)

// monitor serves on a free loopback port. stop returns its log.
func (s *shop) monitor(flags ...string) (url string, stop func() string) {
	ctx, cancel := context.WithCancel(s.Context())
	printed, stdout := io.Pipe()
	var log bytes.Buffer
	session := &session{stdout: stdout, stderr: &log, getenv: func(string) string { return "" }, broker: func(string) driver.Broker { return s.broker }}
	exited := make(chan int)
	go func() {
		code := session.main(ctx, append([]string{"monitor", "-amqp", "unused", "-connect-timeout", "3m", "-listen", "127.0.0.1:0"}, flags...))
		stdout.Close()
		exited <- code
	}()
	stop = sync.OnceValue(func() string {
		cancel()
		if code := <-exited; code != exitOK {
			s.Errorf("the monitor exited with %d: %s", code, &log)
		}
		return log.String()
	})
	s.Cleanup(func() { stop() })
	line, err := bufio.NewReader(printed).ReadString('\n')
	s.check(err)
	return strings.TrimSpace(strings.TrimPrefix(line, "The monitor is at ")), stop
}

func (s *shop) file(text string) string {
	name := filepath.Join(s.TempDir(), "file")
	s.check(os.WriteFile(name, []byte(text), 0o600))
	return name
}

// deleteLetter logs in with a name:password, unless that is empty.
func (s *shop) deleteLetter(client *http.Client, url, login string) (status int) {
	request, err := http.NewRequestWithContext(s.Context(), http.MethodPost, url+"letters", strings.NewReader("action=delete&endpoint=Order.place&id=kettle&confirmed=1"))
	s.check(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if name, password, ok := strings.Cut(login, ":"); ok {
		request.SetBasicAuth(name, password)
	}
	response, err := client.Transport.RoundTrip(request)
	s.check(err)
	response.Body.Close()
	return response.StatusCode
}

func (s *shop) awaitNoLetters() {
	testserver.Eventually(s, "the letters are gone", func() bool { return len(s.letters()) == 0 })
}

func TestMonitorRefusesUnsafeSettings(t *testing.T) {
	s := memoryShop(t)
	s.expect("monitor -h", exitOK, `default "127.0.0.1:8080"`)
	s.expect("monitor -listen :0", exitTrouble, "other machines could reach .*give -users")
	s.expect("monitor -listen 0.0.0.0:0 -read-only", exitTrouble, "other machines could reach")
	s.expect("monitor -listen 127.0.0.1:0 -tls-cert "+s.file(""), exitTrouble, "a certificate and its key")
	for text, want := range map[string]string{
		"# nobody\n":                         "names nobody",
		"ops:secret":                         "file:1: .*at least 12",
		"ops:$2y$05$secretsecret":            "not a whole bcrypt hash",
		"ops:secretsecret\nops:secretsecret": "file:2: .*has a password already",
	} {
		s.expect("monitor -listen 127.0.0.1:0 -users "+s.file(text), exitTrouble, want)
	}
}

func TestMonitorOnLoopback(t *testing.T) {
	s := memoryShop(t)
	s.check(s.bury("kettle", "no"))
	client := &http.Client{Transport: http.DefaultTransport}
	url, _ := s.monitor("-read-only")
	if got := s.deleteLetter(client, url, ""); got != http.StatusForbidden {
		t.Errorf("read-only, deleting gave %d", got)
	}
	url, stop := s.monitor()
	s.deleteLetter(client, url, "someone:else")
	s.awaitNoLetters()
	if log := stop(); !strings.Contains(log, "action=delete") || !strings.Contains(log, operator()) {
		t.Errorf("the log does not name the operator: %s", log)
	}
}

func TestMonitorWithUsersAndTLS(t *testing.T) {
	s := memoryShop(t)
	s.check(s.bury("kettle", "no"))
	lender := httptest.NewTLSServer(nil) // of a certificate, and of a client that trusts it
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	s.check(err)
	inPEM := func(kind string, data []byte) string {
		return s.file(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data})))
	}
	url, stop := s.monitor("-users", s.file("on-call:long: and secret\n"),
		"-tls-cert", inPEM("CERTIFICATE", lender.Certificate().Raw), "-tls-key", inPEM("PRIVATE KEY", key))

	for _, login := range []string{"", "on-call:wrong", "on-call:", "other:", "other:long: and secret"} {
		if got := s.deleteLetter(lender.Client(), url, login); got != http.StatusUnauthorized {
			t.Errorf("logging in as %q gave %d", login, got)
		}
	}
	s.deleteLetter(lender.Client(), url, "on-call:long: and secret")
	s.awaitNoLetters()
	if log := stop(); !strings.Contains(log, "by=on-call ids=[kettle] done=1") || strings.Contains(log, "secret") {
		t.Errorf("the log must name the user, and no password: %s", log)
	}
}
