package main

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/nats"
)

// natsShop also returns the flag that leads to it, which overrides the shop's MATS_AMQP.
func natsShop(t *testing.T) (s *shop, flag string) {
	t.Parallel()
	url := testserver.OwnNATS(t).URL()
	return openShop(t, nats.New(url)), " -nats " + url
}

func TestLettersOnNATS(t *testing.T) {
	s, on := natsShop(t)
	s.await("status"+on, exitOK, "Nothing needs attention")
	s.expect("status -prefix mats"+on, exitNo, `give -prefix "mats\."`)
	letters := s.refuse("pear", "plum")
	if out := s.expect("dlq list"+on, exitOK, "^Order.place +2 +0$"); strings.Contains(out, "lag") {
		t.Errorf("the counts are current, but it says: %s", out)
	}
	s.await("queues Order"+on, exitOK, "CONSUMERS NOTE Order.place 0 0 1 Order.place~dead 2 0 0 dead letters")

	// An action holds the box while it tells of its progress, and those who look do not wait for it.
	client, err := admin.Connect(t.Context(), admin.Config{Broker: s.broker, Logger: slog.New(slog.DiscardHandler)})
	s.check(err)
	defer client.Close(t.Context())
	_, err = client.Mute(t.Context(), admin.Box{Endpoint: "Order.place"}, admin.Action{IDs: []string{letters[0].ID}, Progress: func(admin.Result) {
		s.expect("dlq list Order.place"+on, exitOK, "no price for plum")
		s.expect("dlq show Order.place web:plum"+on, exitOK, "no price for plum")
	}})
	s.check(err)

	s.expect("dlq find pear"+on, exitOK, "1 muted letter")
	s.expect("dlq delete Order.place -muted -all -yes"+on, exitOK, "^1 muted letter deleted")
	s.mended.Store(true)
	s.expect("dlq reissue Order.place -all"+on, exitOK, "^1 dead letter reissued")
	testserver.Eventually(t, "the order is placed", func() bool { all, _ := s.orders(); return all == 1 })
	s.expect(`call Stock.find "fig"`+on, exitOK, `"fig"`)
}

func TestRetiringASubscriptionOnNATS(t *testing.T) {
	s, on := natsShop(t)
	mail, err := mats.New(mats.Config{App: "mail", Broker: s.broker, Logger: slog.New(slog.DiscardHandler)})
	s.check(err)
	codegen.Subscribe(mail, "Order.placed", "Mail.thank", func(context.Context, *mats.Stage, int) error { return nil }, []mats.HostOption{mats.AtLeastOnce()})
	s.check(mail.Start(t.Context()))
	s.check(mail.Stop(t.Context()))
	placed := codegen.NewTopic[int](s.node, "Order.placed")
	s.check(placed.Publish(t.Context(), 1))
	s.await("queues Mail"+on, exitOK, "Mail.thank 1 0 0 not hosted")
	s.attended, s.typed = true, "y\n"
	s.expect("queues retire Mail.thank"+on, exitOK, "for good, with 1 message", "^2 queues and 1 message deleted.$")
	s.check(placed.Publish(t.Context(), 2))
	s.expect("queues Mail"+on, exitNo, "no queue's name starts")
}

// runWith runs a command line in an environment, and wants the text and no password.
func runWith(t *testing.T, env map[string]string, commandLine string, code int, want string) {
	t.Helper()
	var out bytes.Buffer
	s := newSession()
	s.stdout, s.stderr, s.getenv = &out, &out, func(name string) string { return env[name] }
	got := s.main(t.Context(), append(strings.Fields(commandLine), "-connect-timeout", "3m"))
	if got != code || !strings.Contains(out.String(), want) || strings.Contains(out.String(), "secret") {
		t.Errorf("matsctl %s exited with %d, want %d with %q and no password: %s", commandLine, got, code, want, &out)
	}
}

func TestFlagsMustNameOneBroker(t *testing.T) {
	t.Parallel()
	const amqpURL, natsURL = "amqp://ops:secret@127.0.0.1:0", "nats://ops:secret@127.0.0.1:0"
	both := map[string]string{"MATS_AMQP": amqpURL, "MATS_NATS": natsURL}
	runWith(t, nil, "queues", exitTrouble, "MATS_NATS or -nats")
	runWith(t, nil, "ops:secret@127.0.0.1:4222 queues", exitTrouble, `unknown command "…@127.0.0.1:4222"`)
	runWith(t, nil, natsURL+" queues", exitTrouble, `unknown command "nats://…@127.0.0.1:0"`)
	for flags, want := range map[string]string{
		"":                                       "MATS_AMQP and MATS_NATS name two brokers",
		"-amqp " + amqpURL + " -nats " + natsURL: "-amqp and -nats name two brokers",
		"-amqp " + amqpURL + " -nats-ca ca.pem":  "the broker is RabbitMQ",
		"-nats " + natsURL + " -management x":    "-management is for RabbitMQ",
		"-nats " + natsURL + " -nats-cert x":     "both -nats-cert and -nats-key",
		"-nats " + natsURL + " -nats-creds x":    "-nats-creds: open x: no such file",
		"-nats " + natsURL + " -nats-nkey x":     "-nats-nkey: open x: no such file",
	} {
		runWith(t, both, "queues "+flags, exitTrouble, want)
	}
}

func TestLoginToNATS(t *testing.T) {
	t.Parallel()
	public, private, err := ed25519.GenerateKey(nil)
	testserver.Require(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	testserver.Require(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	testserver.Require(t, err)
	files := &shop{T: t}
	cert := files.file(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})))
	key := files.file(string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})))
	server := testserver.OwnNATS(t, testserver.NATSConfig(fmt.Sprintf(
		"tls {cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true, timeout: 60}\nauthorization {user: ops, password: secret, timeout: 60}", cert, key)))

	env := map[string]string{"MATS_NATS": "tls://ops:secret@" + server.Addr(), "MATS_NATS_CA": cert, "MATS_MANAGEMENT": "ignored"}
	command := "queues -nats-cert " + cert + " -nats-key " + key
	runWith(t, env, command, exitNo, "no queue's name starts")
	runWith(t, env, command+" -nats tls://ops:secret2@"+server.Addr(), exitTrouble, "uthorization")
	runWith(t, env, command+" -nats tls://ops:secret/secret@"+server.Addr(), exitTrouble, "URL")
}
