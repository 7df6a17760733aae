package asyncapi_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A node is a place in a document. Its methods follow references.
type node struct {
	root, value any
	// name is the last segment of the latest reference that led here.
	name string
}

func parse(t *testing.T, document []byte) node {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	var root any
	must(t, decoder.Decode(&root))
	return node{root: root, value: root}
}

func (n node) holding(value any) node {
	n.value = value
	if members, _ := value.(map[string]any); members["$ref"] != nil {
		path := strings.Split(members["$ref"].(string), "/")[1:]
		return node{n.root, n.root, path[len(path)-1]}.at(path...)
	}
	return n
}

func (n node) at(path ...string) node {
	for _, key := range path {
		members, _ := n.value.(map[string]any)
		n = n.holding(members[key])
	}
	return n
}

func (n node) text() string {
	text, _ := n.value.(string)
	return text
}

func (n node) members() map[string]node {
	members, _ := n.value.(map[string]any)
	all := make(map[string]node)
	for key := range members {
		all[key] = n.at(key)
	}
	return all
}

// elements treats a lone value as a list of one, as the keyword "type" does.
func (n node) elements() (all []node) {
	values, ok := n.value.([]any)
	if !ok && n.value != nil {
		return []node{n}
	}
	for _, value := range values {
		all = append(all, n.holding(value))
	}
	return all
}

// A client knows AMQP and AsyncAPI, and of matsgen only what a document says.
type client struct {
	t       *testing.T
	channel *amqp.Channel
	// seen has each part of the messages that were sent and received, to be validated.
	seen []sample
}

// A reception is a queue of the client's, with the channel that describes its messages.
type reception struct {
	channel    node
	queue      string
	deliveries <-chan amqp.Delivery
}

func (c *client) listen(channel node) reception {
	c.t.Helper()
	queue, err := c.channel.QueueDeclare("", false, true, true, false, nil)
	must(c.t, err)
	deliveries, err := c.channel.Consume(queue.Name, "", true, true, false, false, nil)
	must(c.t, err)
	return reception{channel, queue.Name, deliveries}
}

// subscribe declares the exchange too, as generated clients do.
func (c *client) subscribe(operation node) reception {
	c.t.Helper()
	r := c.listen(operation.at("channel"))
	exchange := r.channel.at("bindings", "amqp", "exchange")
	name := exchange.at("name").text()
	must(c.t, c.channel.ExchangeDeclare(name, exchange.at("type").text(), exchange.at("durable").value == true, exchange.at("autoDelete").value == true, false, false, nil))
	must(c.t, c.channel.QueueBind(r.queue, r.channel.at("address").text(), name, false, nil))
	return r
}

// send makes a message from the operation's schemas, and sends it with the given properties too.
func (c *client) send(operation node, e extreme, properties map[string]string) {
	c.t.Helper()
	channel := operation.at("channel")
	for _, message := range channel.at("messages").members() {
		for _, name := range message.at("x-amqp-properties", "required").elements() {
			properties[name.text()] = rand.Text()
		}
		body, err := json.Marshal(e.of(message.at("payload"), 0))
		must(c.t, err)
		mode, err := operation.at("bindings", "amqp", "deliveryMode").value.(json.Number).Int64()
		must(c.t, err)
		c.note(message, body, properties)
		must(c.t, c.channel.Publish(channel.at("bindings", "amqp", "exchange", "name").text(), channel.at("address").text(), false, false, amqp.Publishing{
			ContentType: c.contentType(operation), DeliveryMode: uint8(mode), Body: body,
			MessageId: properties["message_id"], ReplyTo: properties["reply_to"], CorrelationId: properties["correlation_id"],
		}))
	}
}

// call returns the name of the message that answers, and its body.
func (c *client) call(operation node, e extreme) (message, body string) {
	c.t.Helper()
	r, id := c.listen(operation.at("reply", "channel")), rand.Text()
	properties := map[string]string{property(operation.at("reply", "address")): r.queue}
	for _, request := range operation.at("channel", "messages").members() {
		properties[property(request.at("correlationId"))] = id
	}
	c.send(operation, e, properties)
	answer, body, got := c.receive(r)
	if got[property(answer.at("correlationId"))] != id {
		c.t.Errorf("the answer has the properties %v, want the correlation id %s", got, id)
	}
	return answer.name, body
}

func property(n node) string { return strings.TrimPrefix(n.at("location").text(), "$message.header#/") }

// receive tells the channel's messages apart by their AMQP type.
func (c *client) receive(r reception) (message node, body string, properties map[string]string) {
	c.t.Helper()
	var d amqp.Delivery
	select {
	case d = <-r.deliveries:
	case <-time.After(time.Minute):
		c.t.Fatalf("nothing came on %s", r.channel.name)
	}
	if want := c.contentType(r.channel); d.ContentType != want {
		c.t.Fatalf("got the content type %q on %s, want %q", d.ContentType, r.channel.name, want)
	}
	properties = map[string]string{"message_id": d.MessageId, "correlation_id": d.CorrelationId}
	for _, message := range r.channel.at("messages").members() {
		if message.at("bindings", "amqp", "messageType").text() == d.Type {
			c.note(message, d.Body, properties)
			return message, string(d.Body), properties
		}
	}
	c.t.Fatalf("%s has no message of the type %q: %s", r.channel.name, d.Type, d.Body)
	return
}

func (*client) contentType(n node) string { return n.holding(n.root).at("defaultContentType").text() }

func (c *client) note(message node, body []byte, properties map[string]string) {
	encoded, err := json.Marshal(properties)
	must(c.t, err)
	c.seen = append(c.seen, sample{message.name + "/payload", body}, sample{message.name + "/x-amqp-properties", encoded})
}
