// Package asyncapi describes contracts as an AsyncAPI 3 document, for clients that
// send and receive plain JSON.
//
// The document is written from the side of the given packages: they receive on
// the endpoints that they declare or implement, and both receive and send the
// events of their topics. What travels only in envelopes is left out: states,
// later stages, the calls that stages make, and the terminators of replies.
package asyncapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"go/token"
	"slices"
	"strings"

	"github.com/matsgen/matsgen/gen/internal/model"
)

// Info is what a document says that the source does not.
type Info struct {
	Title   string // the default is the names of the services
	Version string
	// Prefix begins the name of every exchange, as in mats.Config.
	Prefix string
}

// An object is a JSON object. Its members are written in sorted order.
type object = map[string]any

// Document returns the document as JSON. The shapes of all the endpoints that
// the packages declare or implement must be set.
func Document(info Info, pkgs []*model.Package) ([]byte, error) {
	prefix := cmp.Or(info.Prefix, "mats.")
	if err := checkPrefix(prefix); err != nil {
		return nil, err
	}
	b := &builder{
		prefix:     prefix,
		schemas:    newSchemas(),
		declared:   make(map[string]token.Position),
		keys:       newKeys(),
		channels:   object{},
		operations: object{},
		messages:   object{},
	}
	for _, pkg := range pkgs {
		b.addPackage(pkg)
	}
	if b.err != nil {
		return nil, b.err
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(struct {
		AsyncAPI           string `json:"asyncapi"`
		Info               object `json:"info"`
		DefaultContentType string `json:"defaultContentType"`
		Servers            object `json:"servers"`
		Channels           object `json:"channels"`
		Operations         object `json:"operations"`
		Components         object `json:"components"`
	}{
		"3.0.0", object{"title": cmp.Or(info.Title, serviceNames(pkgs)), "version": info.Version}, "application/json",
		servers, b.channels, b.operations, object{"messages": b.messages, "schemas": b.schemas.defined},
	})
	return out.Bytes(), err
}

func serviceNames(pkgs []*model.Package) string {
	var names []string
	for _, pkg := range pkgs {
		for _, service := range pkg.Services() {
			names = append(names, service.Name)
		}
		for _, flow := range pkg.Flows {
			names = append(names, flow.Endpoint.Service)
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

type builder struct {
	prefix                         string
	schemas                        *schemas
	keys                           *keys
	channels, operations, messages object
	declared                       map[string]token.Position // by id
	err                            error
}

func (b *builder) addPackage(pkg *model.Package) {
	for _, e := range pkg.Endpoints {
		b.addEndpoint(e)
	}
	for _, t := range pkg.Topics {
		b.addTopic(t)
	}
	for _, f := range pkg.Flows {
		if f.Receives == nil {
			b.addEndpoint(f.Endpoint)
		}
	}
}

// claim refuses a second contract with one id, which only another program may have.
func (b *builder) claim(id string, pos token.Position) {
	if first, ok := b.declared[id]; ok && first != pos && b.err == nil {
		b.err = fmt.Errorf("%s is declared at %s and at %s; name the packages of one system at a time", id, first, pos)
	}
	b.declared[id] = pos
}

func (b *builder) addEndpoint(e *model.Endpoint) {
	b.claim(e.ID, e.Pos)
	request := b.message(e.Request, requestProperties)
	request["correlationId"] = correlationID
	operation := b.addOperation("receive", e.ID, "request", inbound, request)
	operation["reply"] = b.addReply(e)
	doc := e.Request.Doc
	if e.Key != nil {
		request["payload"] = withKey(b.payload(e.Request), e.Request.Shape, e.Key)
		operation["x-mats-key"] = object{"field": e.Key.Name, "unique": e.Key.Unique}
		doc = paragraphs(doc, keyRule(e.Key))
	}
	described(operation, paragraphs(doc, sendRules))
}

func keyRule(key *model.Key) string {
	if key.Unique {
		return "A request fails as busy while a flow with the same `" + key.Name + "` is live."
	}
	return "Requests with the same `" + key.Name + "` take turns."
}

// addReply adds the channel of an endpoint's answers, and returns its operation's reply.
func (b *builder) addReply(e *model.Endpoint) object {
	message := object{"description": "Says that the request is done.", "payload": object{"type": "null"}, "headers": traceHeaders, propertiesKey: replyProperties}
	if e.Reply != nil {
		message = b.message(*e.Reply, replyProperties)
	}
	message["correlationId"] = correlationID
	b.messages[failureKey] = failure

	key := b.addMessage(e.ID, "reply", message)
	b.channels[key] = object{
		"title": "Replies of " + e.ID, "address": nil,
		"description": "A queue that the caller declares, and names in `reply_to`.",
		"bindings":    binding(object{"is": "queue", "queue": object{}}),
		"messages":    object{"reply": ref("components/messages", key), "failure": ref("components/messages", failureKey)},
	}
	return object{"address": replyAddress, "channel": ref("channels", key)}
}

func (b *builder) addTopic(t *model.Topic) {
	b.claim(t.ID, t.Pos)
	described(b.addOperation("send", t.ID, "event", outbound, b.message(t.Event, eventProperties)), t.Event.Doc)
	described(b.addOperation("receive", t.ID, "publish", inbound, b.message(t.Event, publishProperties)), paragraphs(t.Event.Doc, sendRules))
}

// addOperation adds an operation with a channel of its own, and returns it to be completed.
func (b *builder) addOperation(action, id, role string, via exchange, message object) object {
	key := b.addMessage(id, role, message)
	b.channels[key] = object{
		"title": id, "address": id, "description": via.description, "bindings": via.binding(b.prefix),
		"messages": object{role: ref("components/messages", key)},
	}
	operation := object{"action": action, "title": id, "channel": ref("channels", key)}
	if via == inbound {
		operation["bindings"] = persistent
	}
	b.operations[key] = operation
	return operation
}

// addMessage returns the message's key, which its channel and its operation share.
func (b *builder) addMessage(id, role string, message object) string {
	key := b.keys.of(id+" "+role, id+"."+role)
	message["title"] = id + " " + role
	b.messages[key] = message
	return key
}

func (b *builder) message(t model.Type, properties object) object {
	return described(object{"name": t.Name, "payload": b.payload(t), "headers": traceHeaders, propertiesKey: properties}, t.Doc)
}

func (b *builder) payload(t model.Type) object { return b.schemas.of(t.Shape, t.PkgName+"."+t.Name) }

func ref(section, key string) object { return object{"$ref": "#/" + section + "/" + key} }

func described(o object, doc string) object {
	if doc = strings.TrimSpace(doc); doc != "" {
		o["description"] = doc
	}
	return o
}

func paragraphs(first, second string) string { return strings.TrimSpace(first) + "\n\n" + second }
