package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"strings"

	natsio "github.com/nats-io/nats.go"

	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/nats"
)

// brokerFlags say which broker to use, and how to reach it.
type brokerFlags struct {
	amqp, management string
	nats             string
	natsFiles        natsFiles
}

// natsFiles are the paths of what a NATS server may ask a client for.
type natsFiles struct{ creds, nkey, ca, cert, key string }

// declare keeps the environment out of the defaults, which -h prints.
func (b *brokerFlags) declare(flags *flag.FlagSet) {
	flags.StringVar(&b.amqp, "amqp", "", "RabbitMQ's `URL`, such as amqp://user:password@host/vhost (default $MATS_AMQP)")
	flags.StringVar(&b.management, "management", "", "`URL` of RabbitMQ's management API (default $MATS_MANAGEMENT, or port 15672 of its host)")
	flags.StringVar(&b.nats, "nats", "", "NATS' `URL`, such as nats://user:password@host, or several with commas (default $MATS_NATS)")
	flags.StringVar(&b.natsFiles.creds, "nats-creds", "", "the NATS user's credentials `file` (default $MATS_NATS_CREDS)")
	flags.StringVar(&b.natsFiles.nkey, "nats-nkey", "", "a `file` with the NATS user's NKey seed (default $MATS_NATS_NKEY)")
	flags.StringVar(&b.natsFiles.ca, "nats-ca", "", "a PEM `file` of the authorities to trust for NATS (default $MATS_NATS_CA, or the system's)")
	flags.StringVar(&b.natsFiles.cert, "nats-cert", "", "the PEM `file` of a client certificate for NATS (default $MATS_NATS_CERT)")
	flags.StringVar(&b.natsFiles.key, "nats-key", "", "the PEM `file` of that certificate's key (default $MATS_NATS_KEY)")
}

// chooseBroker sets it in config. A flag for one broker overrides all the variables of the other.
func (s *session) chooseBroker(config *admin.Config) error {
	given := s.brokerFlags
	amqpURL, natsURL := given.amqp, given.nats
	if amqpURL == "" && natsURL == "" {
		amqpURL, natsURL = s.getenv("MATS_AMQP"), s.getenv("MATS_NATS")
	}
	switch {
	case amqpURL == "" && natsURL == "":
		return errors.New("no broker: set MATS_AMQP or -amqp to a URL such as amqp://user:password@host/vhost, " +
			"or MATS_NATS or -nats to one such as nats://host:4222")
	case given.amqp != "" && given.nats != "":
		return errors.New("-amqp and -nats name two brokers; give one")
	case amqpURL != "" && natsURL != "":
		return errors.New("MATS_AMQP and MATS_NATS name two brokers; unset one, or choose with -amqp or -nats")
	case amqpURL != "" && given.natsFiles != natsFiles{}:
		return errors.New("the flags that begin with -nats- are for NATS, and the broker is RabbitMQ")
	case amqpURL != "":
		config.Broker, config.ManagementURL = s.broker(amqpURL), cmp.Or(given.management, s.getenv("MATS_MANAGEMENT"))
		return nil
	case given.management != "":
		return errors.New("-management is for RabbitMQ; NATS lists its queues without it")
	}
	options, err := given.natsFiles.or(s.getenv).options()
	config.Broker = nats.New(natsURL, options...)
	return err
}

// or fills in what the flags left out.
func (f natsFiles) or(getenv func(string) string) natsFiles {
	if f.creds == "" && f.nkey == "" { // they are two ways to log in, so either flag overrides both
		f.creds, f.nkey = getenv("MATS_NATS_CREDS"), getenv("MATS_NATS_NKEY")
	}
	f.ca = cmp.Or(f.ca, getenv("MATS_NATS_CA"))
	f.cert, f.key = cmp.Or(f.cert, getenv("MATS_NATS_CERT")), cmp.Or(f.key, getenv("MATS_NATS_KEY"))
	return f
}

// options tries each one out, so that a bad file is told at once and with its flag.
func (f natsFiles) options() (options []natsio.Option, err error) {
	switch {
	case f.creds != "" && f.nkey != "":
		return nil, errors.New("-nats-creds and -nats-nkey are two ways to log in; give one")
	case (f.cert == "") != (f.key == ""):
		return nil, errors.New("a client certificate takes both -nats-cert and -nats-key")
	}
	nkey := func(o *natsio.Options) error {
		option, err := natsio.NkeyOptionFromSeed(f.nkey)
		if err != nil {
			return err
		}
		return option(o)
	}
	for _, file := range []struct {
		flag, path string
		option     natsio.Option
	}{
		{"-nats-creds", f.creds, natsio.UserCredentials(f.creds)},
		{"-nats-nkey", f.nkey, nkey},
		{"-nats-ca", f.ca, natsio.RootCAs(f.ca)},
		{"-nats-cert and -nats-key", f.cert, natsio.ClientCert(f.cert, f.key)},
	} {
		if file.path == "" {
			continue
		}
		if err := file.option(new(natsio.Options)); err != nil {
			return nil, fmt.Errorf("%s: %s", file.flag, strings.TrimPrefix(err.Error(), "nats: "))
		}
		options = append(options, file.option)
	}
	return options, nil
}
