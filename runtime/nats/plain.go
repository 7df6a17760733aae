package nats

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	natsio "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/matsgen/matsgen/runtime/driver"
)

// Clients in other languages use these, and headerID.
const (
	headerReplyTo     = "Mats-Reply-To"
	headerCorrelation = "Mats-Correlation-Id"
	headerFailure     = "Mats-Failure"
)

func clientTexts(p *driver.Plain) map[string]*string {
	return map[string]*string{headerReplyTo: &p.ReplyTo, headerCorrelation: &p.CorrelationID, "traceparent": &p.TraceParent, "tracestate": &p.TraceState}
}

// plainAddress returns the endpoint or the topic, if the subject is one that clients publish to.
func (n names) plainAddress(subject string) (name string, found bool) {
	if name, found = n.nameIn("json", subject); found {
		return name, true
	}
	return n.nameIn("topic."+fromClients, subject)
}

// fromClient keeps only the headers that a client may set. Libraries differ in how they capitalise those.
func fromClient(to driver.Queue, p driver.Plain, header natsio.Header, body []byte) driver.Message {
	m, texts := driver.Message{To: to, Body: body}, clientTexts(&p)
	texts[headerID] = &m.ID
	for given := range header {
		for name, text := range texts {
			if *text == "" && strings.EqualFold(given, name) {
				*text = header.Get(given)
			}
		}
	}
	if len(m.ID) > maxName { // Cutting it could make two ids the same.
		m.ID = fmt.Sprintf("%x", sha256.Sum256([]byte(m.ID)))
	}
	m.Headers = p.Headers()
	return m
}

// asClient returns a plain message as a client would send or get it.
func asClient(subject string, m *driver.Message) *natsio.Msg {
	p, header := m.Plain(), natsio.Header{headerID: {m.ID}}
	if m.To.Kind != driver.PlainInput {
		p.ReplyTo = ""
	}
	for name, text := range clientTexts(&p) {
		if *text != "" {
			header.Set(name, *text)
		}
	}
	if p.Failure {
		header.Set(headerFailure, "true")
	}
	return &natsio.Msg{Subject: subject, Header: header, Data: m.Body}
}

// reply drops what no client could get. A client chooses the address, and must not be able to
// make a node write to the server's API or to a subject of the runtime's.
func (s *session) reply(m *driver.Message) error {
	address := m.Plain().ReplyTo
	if address == "" || len(address) > maxName || address[0] == '$' || strings.Contains(address, "~") || escape(address) != address {
		return nil
	}
	return s.nc.PublishMsg(asClient(address, m))
}

// sendAsClient is for tools and tests. Unlike a real client, they leave a message that nothing takes in [driver.Unrouted].
func (s *session) sendAsClient(ctx context.Context, m *driver.Message) (unrouted bool, _ error) {
	err := s.call(ctx, func(ctx context.Context) error {
		_, err := s.js.PublishMsg(ctx, asClient(s.names.subject("json", m.To.Name), m), jetstream.WithRetryAttempts(0))
		if !errors.Is(err, jetstream.ErrNoStreamResponse) {
			return err
		}
		topics, err := s.declareStream(ctx, anyTopic)
		if err != nil {
			return err
		}
		unrouted = true
		consumers := topics.ListConsumers(ctx)
		for info := range consumers.Info() {
			unrouted = unrouted && info.Config.FilterSubject != s.names.topic(allForNodes, m.To.Name)
		}
		if err = consumers.Err(); err == nil {
			_, err = s.js.PublishMsg(ctx, asClient(s.names.topic(fromClients, m.To.Name), m))
		}
		return err
	})
	return unrouted, err
}

// takeCalls passes clients' requests on to a queue. A stream could not take them itself: it
// would answer with its own acknowledgement, and forget the address for the reply.
func (c *conn) takeCalls(q driver.Queue) (*natsio.Subscription, error) {
	return c.nc.QueueSubscribe(c.names.subject("call", q.Name), queueReaders, func(request *natsio.Msg) {
		m := fromClient(q, driver.Plain{To: q.Name, ReplyTo: request.Reply}, request.Header, request.Data)
		c.limits.TrimHeaders(&m)
		c.Publish(context.Background(), m, func(err error) {
			if err == nil {
				return
			}
			failure := map[string]string{"code": "unavailable", "message": "the request may not have been stored; repeat it with the same id"}
			if tooLarge, ok := errors.AsType[*driver.TooLargeError](err); ok {
				failure = map[string]string{"code": "invalid", "message": tooLarge.Error()}
			}
			p := m.Plain()
			p.Failure = true
			body, _ := json.Marshal(failure) // It holds only strings.
			c.Publish(context.Background(), driver.Message{To: driver.Queue{Name: q.Name, Kind: driver.PlainReply}, ID: m.ID, Headers: p.Headers(), Body: body}, func(error) {})
		})
	})
}
