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
