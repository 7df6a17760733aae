// Package asyncapi describes contracts as an AsyncAPI 3 document.
//
// The document is written from the side of the given packages: they receive on
// the endpoints that they declare or implement, and send to their topics and to
// the endpoints that their stages call. States and the queues of later stages
// are private, and left out.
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
	// Prefix begins the name of every queue and exchange, as in mats.Config.
	Prefix string
}

// An object is a JSON object. Its members are written in sorted order.
type object = map[string]any

// Document returns the document as JSON. The shapes of all the endpoints that
// the packages declare or use must be set.
func Document(info Info, pkgs []*model.Package) ([]byte, error) {
	b := &builder{
		prefix:     info.Prefix,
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
		Channels           object `json:"channels"`
		Operations         object `json:"operations"`
		Components         object `json:"components"`
	}{
		"3.0.0", object{"title": cmp.Or(info.Title, serviceNames(pkgs)), "version": info.Version}, "application/json",
		b.channels, b.operations, object{"messages": b.messages, "schemas": b.schemas.defined},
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
		b.addOperation("receive", e.ID, e, e.Request.Doc)
	}
	for _, t := range pkg.Topics {
		b.claim(t.ID, t.Pos)
		channel := b.addChannel(t.ID, "event", t.Event, object{"is": "routingKey", "exchange": object{"name": b.prefix + "~topic", "type": "direct", "durable": true}})
		b.operations[b.keys.of(t.ID, t.ID)] = described(object{"action": "send", "title": t.ID, "channel": channel}, t.Event.Doc)
	}
	for _, f := range pkg.Flows {
		doc := f.Endpoint.Request.Doc
		if f.Receives != nil {
			doc = "Receives the replies and failures of " + f.Receives.ID + "."
		}
		b.addOperation("receive", f.Endpoint.ID, f.Endpoint, doc)
		for _, e := range f.Uses()[1:] {
			b.addOperation("send", f.Endpoint.ID+" to "+e.ID, e, e.Request.Doc)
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

func (b *builder) addOperation(action, title string, e *model.Endpoint, doc string) {
	b.claim(e.ID, e.Pos)
	queue := object{"is": "queue", "queue": object{"name": b.prefix + e.ID, "durable": true, "exclusive": false, "autoDelete": false}}
	operation := object{"action": action, "title": title, "channel": b.addChannel(e.ID, "request", e.Request, queue)}
	if e.Reply != nil {
		operation["reply"] = object{"channel": b.addChannel(e.ID, "reply", *e.Reply, nil)}
	}
	if e.Key != nil {
		operation["x-mats-key"] = object{"field": e.Key.Name, "unique": e.Key.Unique}
		doc = strings.TrimSpace(doc) + "\n\n" + keyRule(e.Key)
	}
	b.operations[b.keys.of(title, title)] = described(operation, doc)
}

func keyRule(key *model.Key) string {
	if key.Unique {
		return "A request fails as busy while a flow with the same `" + key.Name + "` is live."
	}
	return "Requests with the same `" + key.Name + "` take turns."
}

// addChannel returns a reference to the channel that carries t. One without a
// binding is that of replies.
func (b *builder) addChannel(id, role string, t model.Type, binding object) object {
	key := b.keys.of(id+" "+role, id+"."+role)
	if b.channels[key] == nil {
		b.messages[key] = b.message(id, role, t)
		channel := object{"title": id, "messages": object{role: ref("components/messages", key)}}
		if binding == nil {
			channel["title"], channel["address"] = "Replies of "+id, nil
			channel["description"] = "A reply goes to the address in the last frame of its request's stack."
		} else {
			binding["bindingVersion"] = "0.3.0"
			channel["address"], channel["bindings"] = b.prefix+id, object{"amqp": binding}
		}
		b.channels[key] = channel
	}
	return ref("channels", key)
}

func (b *builder) message(id, role string, t model.Type) object {
	body := object{"type": "object", "properties": object{"data": b.schemas.of(t.Shape, t.PkgName+"."+t.Name)}}
	return described(object{
		"name":    t.Name,
		"title":   id + " " + role,
		"payload": object{"allOf": []object{ref("components/schemas", envelopeKey), body}},
	}, t.Doc)
}

func ref(section, key string) object { return object{"$ref": "#/" + section + "/" + key} }

func described(o object, doc string) object {
	if doc = strings.TrimSpace(doc); doc != "" {
		o["description"] = doc
	}
	return o
}
