package nats

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/matsgen/matsgen/runtime/driver"
)

// The two tokens of a topic's subject say whom an event is for, and in what form. So one filter
// gives a node both kinds that are for it, and another does so for a client.
const (
	envelopes    = "in.envelope"
	fromClients  = "in.json"
	forClients   = "out.json"
	allForNodes  = "in.*"
	queueReaders = "work" // the consumer of a queue's stream
)

// names are those of one prefix. Stored messages depend on them, so they never change.
type names struct {
	prefix string
	// root is the prefix as it begins a subject.
	root string
	// The streams and buckets that the whole prefix shares.
	topics, private, locks, blobs, blobNotes string
}

func newNames(prefix string) names {
	n := names{prefix: prefix, root: escape(prefix + "~")}
	n.topics, n.private, n.locks = n.of("~topics"), n.of("~private"), n.of("~locks")
	n.blobs, n.blobNotes = n.of("~blobs"), n.of("~blob-notes")
	return n
}

var (
	notInName    = regexp.MustCompile(`[^A-Za-z0-9-]+`)
	notInSubject = regexp.MustCompile(`[\x00-\x20\x7f*>%]|^\.|\.\.+|\.$`)
)

// of returns the name of a stream or a consumer. That becomes a directory's, and may hold few
// characters, so only a hash keeps such names apart.
func (n names) of(name string) string {
	readable := notInName.ReplaceAllString(n.prefix+name, "_")
	sum := sha256.Sum256([]byte(n.prefix + "\n" + name))
	return fmt.Sprintf("%.100s_%x", readable, sum[:6])
}

// escape keeps a name's dots, since the name is always the last part of its subject.
func escape(name string) string {
	return notInSubject.ReplaceAllStringFunc(name, func(text string) string {
		return "%" + strings.ReplaceAll(fmt.Sprintf("% X", text), " ", "%")
	})
}

func (n names) subject(kind, name string) string { return n.root + kind + "." + escape(name) }
func (n names) all(kind string) string           { return n.root + kind + ".>" }
func (n names) topic(form, name string) string   { return n.subject("topic."+form, name) }

// delayed is the second subject of a queue, by which its delayed messages can be counted.
func (n names) delayed(queue string) string { return n.subject("delayed", queue) }

// nameIn is the inverse of subject.
func (n names) nameIn(kind, subject string) (name string, found bool) {
	escaped, found := strings.CutPrefix(subject, n.root+kind+".")
	name, err := url.PathUnescape(escaped)
	return name, found && err == nil
}

func (n names) subjectOf(q driver.Queue) string {
	switch q.Kind {
	case driver.Private:
		return n.subject("private", q.Name)
	case driver.Topic:
		return n.topic(envelopes, q.Name)
	case driver.PlainEvent:
		return n.topic(forClients, q.Name)
	default:
		return n.subject("queue", q.Name)
	}
}
