package management

import (
	"errors"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func clientFor(t *testing.T, amqpURL, override string) (*Client, error) {
	t.Helper()
	member, err := amqp.ParseURI(amqpURL)
	if err != nil {
		t.Fatal(err)
	}
	return New(Config{Members: []amqp.URI{member}, URL: override})
}

func TestAddress(t *testing.T) {
	for _, c := range []struct {
		amqp, override string
		want           server
	}{
		{"amqp://orders:p%40ss@mq:5673/shop", "", server{"http://mq:15672", "shop", "orders", "p@ss"}},
		{"amqps://orders:pw@[::1]", "", server{"https://[::1]:15671", "/", "orders", "pw"}},
		{"amqp://orders:pw@mq", "https://admin/mq/api/", server{"https://admin/mq", "/", "orders", "pw"}},
		{"amqp://orders:pw@mq", "http://oncall:other@admin:81", server{"http://admin:81", "/", "oncall", "other"}},
	} {
		m, err := clientFor(t, c.amqp, c.override)
		if err != nil || !slices.Equal(m.servers, []server{c.want}) {
			t.Errorf("%s and %q gave %+v, %v; want %+v", c.amqp, c.override, m, err, c.want)
		}
	}
	for _, override := range []string{"admin:15672", "amqp://admin", "http://oncall:sec ret@admin", "http://oncall:123/secret@admin", "http://oncall:1#secret@admin"} {
		if _, err := clientFor(t, "amqp://mq", override); !errors.Is(err, errBadURL) {
			t.Errorf("%q gave %v, want it refused as malformed", override, err)
		}
	}
}
