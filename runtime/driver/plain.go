package driver

// Unrouted keeps the plain messages that no [Source] has asked for. It is named as an
// endpoint's dead letters are, so that operators' tools treat it alike.
var Unrouted = Queue{Name: "plain.unrouted~dead"}

// Plain is what a message from or to a client in another language has beside its id and its
// body, which is a JSON value and no envelope. A driver translates it from and to its
// broker's own conventions, and drops whatever else a client has set. Within the runtime it
// travels as headers, and so stays with a message that is retried, stored or dead-lettered.
type Plain struct {
	// To is the endpoint or the topic that a client has addressed.
	To string
	// ReplyTo is where a client wants its reply, as the broker names that. No prefix is added.
	ReplyTo string
	// CorrelationID is the client's own, and need not be text.
	CorrelationID string
	// Failure marks a reply that tells of a failure.
	Failure bool
	// TraceParent and TraceState are the W3C trace context.
	TraceParent, TraceState string
}

// Stored messages hold these names, so they never change.
const (
	headerPlain   = "mats-plain"
	headerFailure = "mats-failure"
)

func (p *Plain) texts() map[string]*string {
	return map[string]*string{
		"mats-reply-to": &p.ReplyTo, "mats-correlation-id": &p.CorrelationID, "traceparent": &p.TraceParent, "tracestate": &p.TraceState,
	}
}

// Headers returns those of a plain message.
func (p Plain) Headers() map[string]string {
	headers := map[string]string{headerPlain: p.To}
	for name, text := range p.texts() {
		if *text != "" {
			headers[name] = *text
		}
	}
	if p.Failure {
		headers[headerFailure] = "true"
	}
	return headers
}

// IsPlain reports whether the message's headers come from [Plain.Headers].
func (m *Message) IsPlain() bool {
	_, plain := m.Headers[headerPlain]
	return plain
}

// Plain is the inverse of [Plain.Headers].
func (m *Message) Plain() Plain {
	p := Plain{To: m.Headers[headerPlain], Failure: m.Headers[headerFailure] != ""}
	for name, text := range p.texts() {
		*text = m.Headers[name]
	}
	return p
}

// IsPlain reports whether the kind is one of the three for plain messages.
func (k QueueKind) IsPlain() bool { return k == PlainInput || k == PlainReply || k == PlainEvent }
