// Package brokerlimit holds the limits that every broker driver applies, so
// that a message which passes on one broker passes on all.
package brokerlimit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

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

// LockName returns the name of a lock on the broker.
func LockName(prefix, lock string) string { return prefix + "~lock." + lock }

func checkName(what, prefix, name string) error {
	switch {
	case name == "" || name[0] == '~' || strings.ContainsAny(name, "\r\n"):
		return fmt.Errorf("%s name %q is empty, starts with ~ or holds a line break", what, name)
	case len(prefix)+len(name) > Name:
		return fmt.Errorf("%s name %q is over %d bytes", what, prefix+name, Name)
	}
	return nil
}

// CheckQueue returns why q cannot exist under the prefix, or nil.
func CheckQueue(prefix string, q driver.Queue) error {
	switch q.Kind {
	case driver.Durable, driver.Private, driver.Transient:
		return checkName("queue", prefix, q.Name)
	case driver.Topic:
		return fmt.Errorf("%s is a topic, not a queue", q.Name)
	default:
		return fmt.Errorf("queue %s is of unknown kind %d", q.Name, q.Kind)
	}
}

// CheckSource returns why s cannot be consumed under the prefix, or nil.
func CheckSource(prefix string, s driver.Source) error {
	if s.Prefetch < 1 || s.Prefetch > 65535 {
		return fmt.Errorf("prefetch %d for queue %s is not between 1 and 65535", s.Prefetch, s.Queue.Name)
	}
	err := CheckQueue(prefix, s.Queue)
	if err == nil && s.Topic != "" {
		err = checkName("topic", prefix, s.Topic)
	}
	if err == nil && s.Lock != "" {
		err = checkName("lock", LockName(prefix, ""), s.Lock)
	}
	return err
}

// Shared reports whether queues of this kind are created by publishing to them,
// and take delayed messages.
func Shared(kind driver.QueueKind) bool { return kind == driver.Durable || kind == driver.Transient }

// TimeToLive returns how long m may wait in its queue, or 0 for no limit.
func TimeToLive(m *driver.Message) time.Duration {
	if m.To.Kind != driver.Transient || m.Delay > 0 {
		return 0
	}
	return max(m.TimeToLive, 0)
}

// CheckMessage returns why m cannot be published under the prefix, or nil.
// The body's size is left to the broker: what it delivered, it takes back.
func CheckMessage(prefix string, m *driver.Message) error {
	switch {
	case len(m.ID) > Name:
		return fmt.Errorf("message id is %d bytes; the limit is %d", len(m.ID), Name)
	case m.Delay > 0 && !Shared(m.To.Kind):
		return fmt.Errorf("%s is a private queue or a topic, so it takes no delayed messages", m.To.Name)
	}
	for name := range m.Headers {
		if len(name) > Name || Reserved(name) {
			return fmt.Errorf("header name %.64q is over %d bytes or reserved for the broker", name, Name)
		}
	}
	if size := HeaderSize(m.Headers); size >= sentHeaders {
		return fmt.Errorf("headers are %d bytes; they must stay under %d", size, sentHeaders)
	}
	if m.To.Kind == driver.Topic {
		return checkName("topic", prefix, m.To.Name)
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
