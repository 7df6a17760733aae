package driver_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/matsgen/matsgen/runtime/driver"
)

var limits = driver.Limits{BodySize: 10, HeaderSize: 100, NameSize: 8, Prefetch: 5}

func TestMessageAtEachLimitPassesAndOneByteMoreDoesNot(t *testing.T) {
	work := driver.Queue{Name: "work"}
	text := func(n int) string { return strings.Repeat("a", n) }
	for want, build := range map[string]func(extra int) driver.Message{
		"the broker's limit is 10": func(n int) driver.Message { return driver.Message{To: work, Body: make([]byte, 10+n)} },
		"message id":               func(n int) driver.Message { return driver.Message{To: work, ID: text(8 + n)} },
		"queue name":               func(n int) driver.Message { return driver.Message{To: driver.Queue{Name: text(6 + n)}} },
		"header name": func(n int) driver.Message {
			return driver.Message{To: work, Headers: map[string]string{text(8 + n): ""}}
		},
		"headers are 101 bytes": func(n int) driver.Message {
			return driver.Message{To: work, Headers: map[string]string{"h": text(83 + n)}}
		},
	} {
		if err := limits.CheckMessage("p.", new(build(0))); err != nil {
			t.Errorf("at the limit: %v", err)
		}
		if err := limits.CheckMessage("p.", new(build(1))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("over the limit: got %v, want an error with %q", err, want)
		}
	}
}

func TestTrimHeadersKeepsTheSmallestAndWholeCharacters(t *testing.T) {
	m := driver.Message{Headers: map[string]string{"a": "kept", "bb": strings.Repeat("å", 20), "c": strings.Repeat("x", 60)}}
	limits.TrimHeaders(&m)
	if want := map[string]string{"a": "kept", "bb": "ååååå"}; !maps.Equal(m.Headers, want) {
		t.Errorf("got %q, want %q", m.Headers, want)
	}
}
