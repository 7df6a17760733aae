package model

import (
	"go/token"
	"strings"
	"unicode"
	"unicode/utf8"
)

// GoName joins the words of part of an id: "cancel-all.v2" gives "CancelAllV2".
// The result is not exported if it begins with a digit or a caseless letter.
func GoName(s string) string {
	var name strings.Builder
	for word := range strings.FieldsFuncSeq(s, func(r rune) bool { return r == '.' || r == '_' || r == '-' }) {
		first, size := utf8.DecodeRuneInString(word)
		name.WriteRune(unicode.ToUpper(first))
		name.WriteString(word[size:])
	}
	return name.String()
}

// ClientName names the service's client struct.
func (s Service) ClientName() string {
	name := GoName(s.Name)
	if !token.IsExported(name) {
		name = "Service" + name
	}
	return name + "Client"
}

// ConstructorName names the function that returns the service's client.
func (s Service) ConstructorName() string { return "New" + s.ClientName() }

// HostName names the function that hosts the endpoint.
func (e *Endpoint) HostName() string { return "Host" + e.Name }

// InterfaceName names the interface that holds the flow's handlers.
func (f *Flow) InterfaceName() string { return f.Endpoint.Name + "Stages" }

// TypeName names the struct that the flow's handlers receive.
func (f *Flow) TypeName() string { return f.Endpoint.Name + "Flow" }

// ReplyToName names the function that directs a reply to a receiving flow.
func (f *Flow) ReplyToName() string { return "ReplyTo" + f.Endpoint.Name }

// HandlerName names the stage's method in the flow's interface.
func (s Stage) HandlerName() string { return "On" + s.Name }

// FailureHandlerName names the method that receives the stage's failures, or is
// empty if there is none. A gather's failures come to its ordinary handler.
func (s Stage) FailureHandlerName() string {
	if !s.Catch || s.Kind == Gathers {
		return ""
	}
	return s.HandlerName() + "Failed"
}

// WithStateName names the function that starts the flow from a given state.
func (f *Flow) WithStateName() string { return f.Endpoint.Name + "WithState" }

// ResumeName names the function that continues the flow at a stage that awaits.
func (f *Flow) ResumeName(s Stage) string { return "Resume" + f.Endpoint.Name + s.Name }

// SubscribeName names the function that subscribes to the topic durably.
func (t *Topic) SubscribeName() string { return "Subscribe" + t.Name }

// ListenName names the function that listens to the topic on every replica.
func (t *Topic) ListenName() string { return "Listen" + t.Name }
