package asyncapi

import (
	"fmt"
	"regexp"
	"strings"
)

// An exchange is one through which the runtime takes or gives plain JSON.
type exchange struct {
	name        string // what follows the prefix
	description string // of its channels
}

var (
	inbound = exchange{"~json", "Publish to the exchange with this address as the routing key. " +
		"A Go service that hosts the endpoint, or subscribes to the topic, must have started at least once. " +
		"Do not declare the exchange, unless passively: the services give it arguments of their own."}
	outbound = exchange{"~events", "Bind a queue of your own to the exchange, with this address as the routing key."}
)

var validPrefix = regexp.MustCompile(`^[\w.-]{1,48}$`)

func checkPrefix(prefix string) error {
	if !validPrefix.MatchString(prefix) || strings.HasPrefix(prefix, "amq.") {
		return fmt.Errorf(`no node can have the prefix %q; give -prefix 1 to 48 letters, digits, '.', '_' and '-' that do not begin with "amq."`, prefix)
	}
	return nil
}

func (e exchange) binding(prefix string) object {
	return binding(object{"is": "routingKey", "exchange": object{"name": prefix + e.name, "type": "direct", "durable": true, "autoDelete": false}})
}

func binding(amqp object) object {
	amqp["bindingVersion"] = "0.3.0"
	return object{"amqp": amqp}
}

var servers = object{"rabbitmq": object{
	"host": "localhost:5672", "protocol": "amqp", "protocolVersion": "0.9.1",
	"description": "Put the address of your own broker here.",
}}

// persistent has the broker keep a message through a restart.
var persistent = binding(object{"deliveryMode": 2})

// AsyncAPI points at the properties of AMQP as it does at headers.
var (
	replyAddress  = object{"location": "$message.header#/reply_to", "description": "The AMQP property `reply_to`."}
	correlationID = object{"location": "$message.header#/correlation_id", "description": "The AMQP property `correlation_id`."}
)

var traceHeaders = object{"type": "object", "properties": object{
	"traceparent": object{"type": "string", "description": "As in W3C Trace Context."},
	"tracestate":  object{"type": "string", "description": "As in W3C Trace Context."},
}}

// propertiesKey holds the schema of a message's AMQP properties. A message's headers
// are the application's alone, and the binding has no place for message_id.
const propertiesKey = "x-amqp-properties"

const idRule = "Set the AMQP property `message_id`, to a new value for each message. One that is sent again with the same id takes effect once."

// sendRules ends the description of each operation that clients send to.
const sendRules = idRule + " Send only the fields that the schema names: another is refused if it seems to stand for one that is missing."

// These are the schemas of the properties of each kind of message.
var (
	requestProperties = properties(object{
		"message_id": shortString(idRule),
		"reply_to": shortString("A queue of yours for the reply or the failure, whose name does not begin with the services' prefix. " +
			"Without it, a reply is dropped and a failure is dead-lettered."),
		"correlation_id": shortString("Comes back on the reply or the failure."),
	}, "message_id")
	publishProperties = properties(object{"message_id": shortString(idRule)}, "message_id")
	eventProperties   = properties(object{"message_id": shortString("Stays the same if the event comes again.")}, "message_id")
	replyProperties   = properties(object{"correlation_id": shortString("That of the request.")})
)

func properties(schemas object, required ...string) object {
	return withRequired(object{"type": "object", "properties": schemas}, required)
}

func shortString(doc string) object {
	return object{"type": "string", "minLength": 1, "maxLength": 255, "description": doc}
}

// failureKey cannot be that of another message, since those have dots.
const failureKey = "Failure"

var failure = object{
	"name":          failureKey,
	"description":   "Comes in place of a reply. Its AMQP property `type` is `mats.failure`.",
	"bindings":      binding(object{"messageType": "mats.failure"}),
	"correlationId": correlationID,
	"headers":       traceHeaders,
	propertiesKey:   replyProperties,
	"payload": object{"type": "object", "required": []string{"code", "message"}, "properties": object{
		"code": object{"type": "string", "description": "For programs to act on. Besides the endpoint's own codes there are " +
			"`invalid`, `duplicate`, `busy`, `cancelled` and `timeout`."},
		"message": object{"type": "string", "description": "For people."},
	}},
}
