package driver

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Capabilities are the optional features that a broker has. A Conn that is asked
// for one that it lacks fails with an error that wraps [errors.ErrUnsupported].
type Capabilities struct {
	// Delays says that a Message may have a Delay.
	Delays bool
	// Locks says that a Source may have a Lock.
	Locks bool
	// Plain says that clients in other languages can exchange [Plain] messages with nodes.
	Plain bool
	// FixedPrefetch says that the prefetch of a Durable queue should change as seldom as
	// it can: if a part of the broker dies during a change, deliveries may not come back.
	FixedPrefetch bool
}

// Limits are the most that a broker takes. Sizes are in bytes. A driver can use the
// methods to check its input.
type Limits struct {
	// BodySize bounds a message's Body, and a node refuses a larger one before it commits. A broker
	// may be set to take less without saying so, and then Publish fails with a [TooLargeError].
	BodySize int
	// BodySetting, if not empty, names the broker's setting that would raise BodySize.
	BodySetting string
	// HeaderSize bounds [Message.HeaderSize].
	HeaderSize int
	// NameSize bounds a message's id, a header's name, and the name of a queue, a
	// topic or a lock together with the prefix.
	NameSize int
	// Prefetch bounds the Prefetch of a Source.
	Prefetch int
}

// CheckQueue returns why q cannot exist under the prefix, or nil.
func (l Limits) CheckQueue(prefix string, q Queue) error {
	switch q.Kind {
	case Durable, Private, Transient:
		return l.checkName("queue", prefix, q.Name)
	case Topic:
		return fmt.Errorf("%s is a topic, not a queue", q.Name)
	default:
		return fmt.Errorf("queue %s is of unknown kind %d", q.Name, q.Kind)
	}
}

// CheckSource returns why s cannot be consumed under the prefix, or nil.
func (l Limits) CheckSource(prefix string, s Source) error {
	if s.Prefetch < 1 || s.Prefetch > l.Prefetch {
		return fmt.Errorf("prefetch %d for queue %s is not between 1 and %d", s.Prefetch, s.Queue.Name, l.Prefetch)
	}
	err := l.CheckQueue(prefix, s.Queue)
	if err == nil && s.Topic != "" {
		err = l.checkName("topic", prefix, s.Topic)
	}
	if err == nil && s.Lock != "" {
		err = l.checkName("lock", prefix, s.Lock)
	}
	return err
}

// CheckMessage returns why m cannot be published under the prefix, or nil.
func (l Limits) CheckMessage(prefix string, m *Message) error {
	switch {
	case len(m.Body) > l.BodySize:
		return &TooLargeError{Size: len(m.Body), Limit: l.BodySize, Setting: l.BodySetting}
	case len(m.ID) > l.NameSize:
		return fmt.Errorf("message id is %d bytes; the limit is %d", len(m.ID), l.NameSize)
	case m.HeaderSize() > l.HeaderSize:
		return fmt.Errorf("headers are %d bytes; the limit is %d", m.HeaderSize(), l.HeaderSize)
	case m.Delay > 0 && !m.To.Kind.Shared():
		return fmt.Errorf("%s is a private queue or a topic, so it takes no delayed messages", m.To.Name)
	}
	for name := range m.Headers {
		if len(name) > l.NameSize {
			return fmt.Errorf("header name %.64q is over %d bytes", name, l.NameSize)
		}
	}
	if m.To.Kind == Topic || m.To.Kind.IsPlain() {
		return l.checkName("topic", prefix, m.To.Name)
	}
	return l.CheckQueue(prefix, m.To)
}

func (l Limits) checkName(what, prefix, name string) error {
	switch {
	case name == "" || name[0] == '~' || strings.ContainsAny(name, "\r\n"):
		return fmt.Errorf("%s name %q is empty, starts with ~ or holds a line break", what, name)
	case len(prefix)+len(name) > l.NameSize:
		return fmt.Errorf("%s name %q is over %d bytes", what, prefix+name, l.NameSize)
	}
	return nil
}

// TrimHeaders cuts the headers of a delivery in place, largest first, to half of
// HeaderSize. That leaves room to add headers and publish the message again.
func (l Limits) TrimHeaders(m *Message) {
	room, headers := l.HeaderSize/2, m.Headers
	if m.HeaderSize() <= room {
		return
	}
	smallestFirst := slices.SortedFunc(maps.Keys(headers), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(a)+len(headers[a]), len(b)+len(headers[b])), cmp.Compare(a, b))
	})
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
