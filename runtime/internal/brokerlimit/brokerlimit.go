// Package brokerlimit holds the limits that every broker driver applies, so
// that a message which passes on one broker passes on all.
package brokerlimit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/runtime/driver"
)

const (
	// Name is the longest id, header name or prefixed queue name, in bytes.
	Name = 255

	sentHeaders = 64 << 10
	// deliveredHeaders leaves room to add headers and publish again.
	deliveredHeaders = 32 << 10
	// headerOverhead is charged per header. It covers the encoding, and keeps
	// the number of headers below what AMQP clients will read.
	headerOverhead = 16
)

// CheckQueue returns why q cannot exist under the prefix, or nil.
func CheckQueue(prefix string, q driver.Queue) error {
	switch {
	case q.Name == "" || q.Name[0] == '~' || strings.ContainsAny(q.Name, "\r\n"):
		return fmt.Errorf("queue name %q is empty, starts with ~ or holds a line break", q.Name)
	case len(prefix)+len(q.Name) > Name:
		return fmt.Errorf("queue name %q is over %d bytes", prefix+q.Name, Name)
	case q.Kind != driver.Durable && q.Kind != driver.Private:
		return fmt.Errorf("queue %s is of unknown kind %d", q.Name, q.Kind)
	}
	return nil
}

// CheckConsumer returns why q cannot be consumed with that prefetch, or nil.
func CheckConsumer(prefix string, q driver.Queue, prefetch int) error {
	if prefetch < 1 || prefetch > 65535 {
		return fmt.Errorf("prefetch %d for queue %s is not between 1 and 65535", prefetch, q.Name)
	}
	return CheckQueue(prefix, q)
}

// CheckMessage returns why m cannot be published under the prefix, or nil.
// The body's size is left to the broker: what it delivered, it takes back.
func CheckMessage(prefix string, m *driver.Message) error {
	switch {
	case len(m.ID) > Name:
		return fmt.Errorf("message id is %d bytes; the limit is %d", len(m.ID), Name)
	case m.Delay > 0 && m.To.Kind != driver.Durable:
		return fmt.Errorf("queue %s is not durable, so it takes no delayed messages", m.To.Name)
	}
	for name := range m.Headers {
		if len(name) > Name || Reserved(name) {
			return fmt.Errorf("header name %.64q is over %d bytes or reserved for the broker", name, Name)
		}
	}
	if size := HeaderSize(m.Headers); size >= sentHeaders {
		return fmt.Errorf("headers are %d bytes; they must stay under %d", size, sentHeaders)
	}
	return CheckQueue(prefix, m.To)
}

// Reserved reports whether a header is one that brokers add or act on.
func Reserved(name string) bool {
	return strings.HasPrefix(name, "x-") || name == "CC" || name == "BCC"
}

// HeaderSize returns about how many bytes the headers take on the wire.
func HeaderSize(headers map[string]string) int {
	size := 0
	for name, value := range headers {
		size += headerOverhead + len(name) + len(value)
	}
	return size
}

// TrimHeaders cuts a delivery's headers to 32 KiB in place, largest first.
func TrimHeaders(headers map[string]string) {
	if HeaderSize(headers) <= deliveredHeaders {
		return
	}
	smallestFirst := slices.SortedFunc(maps.Keys(headers), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(a)+len(headers[a]), len(b)+len(headers[b])), cmp.Compare(a, b))
	})
	room := deliveredHeaders
	for _, name := range smallestFirst {
		room -= headerOverhead + len(name)
		switch value := headers[name]; {
		case room < 0:
			delete(headers, name)
		case len(value) > room:
			headers[name], room = strings.ToValidUTF8(value[:room], ""), 0
		default:
			room -= len(value)
		}
	}
}
