package admin

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/plain"
)

// unrouted is the endpoint whose boxes hold the plain messages that no service has asked for.
var unrouted = flow.QueueOwner(driver.Unrouted.Name)

// A PlainCaller is a client in another language that has asked for a reply.
type PlainCaller struct {
	ReplyTo       string `json:"replyTo"`
	CorrelationID string `json:"correlationId,omitempty"`
}

// envelopeOf never takes the body of a plain message for an envelope, whatever that looks like.
func envelopeOf(m driver.Message) (*flow.Envelope, error) {
	if !m.IsPlain() {
		return flow.Decode(m.Body)
	}
	// A letter of a subscription names that as its stage, and its topic as the address.
	event := cmp.Or(m.Headers[flow.HeaderStage], m.Plain().To) != m.Plain().To
	at := headerTime(m.Headers[flow.HeaderAt])
	if at.IsZero() {
		at = time.Now()
	}
	return plain.Envelope(&m, event, at.UnixMilli())
}

// isUnrouted reports whether the broker has put the letter in its box, and so has given no cause.
func (l *entry) isUnrouted() bool {
	return l.box.Endpoint == unrouted && l.message.IsPlain() && l.message.Headers[flow.HeaderStage] == ""
}

func unroutedCause(m driver.Message) (reason, text string) {
	return "unrouted", fmt.Sprintf("no service has an endpoint or a subscription for the routing key %q", m.Plain().To)
}

// plainCaller returns the one who waits for the letter, at any depth of its stack.
func (l *entry) plainCaller() *PlainCaller {
	p := l.message.Plain()
	if !l.message.IsPlain() {
		p = driver.Plain{}
		if e := l.envelope; e != nil && len(e.Stack) > 0 {
			if caller := e.Stack[0].PlainCaller(); caller != nil {
				p.ReplyTo, p.CorrelationID = caller.ReplyTo, string(caller.CorrelationID)
			}
		}
	}
	if p.ReplyTo == "" {
		return nil
	}
	return &PlainCaller{strings.ToValidUTF8(p.ReplyTo, "\uFFFD"), strings.ToValidUTF8(p.CorrelationID, "\uFFFD")}
}
