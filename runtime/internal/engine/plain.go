package engine

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
	"github.com/matsgen/matsgen/runtime/internal/plain"
)

// plainAddress returns the id by which clients in other languages reach the stage, if they may.
func (h *hostedStage) plainAddress() string {
	if h.handler.Name != "" || h.handler.schedule != nil {
		return ""
	}
	return cmp.Or(h.handler.Topic, h.id)
}

// errUnreadable stands for an error that is not for a client to read.
var errUnreadable = errors.New("the body does not fit the contract")

// envelopeOf returns the envelope that a message holds or, if it is plain, stands for. A plain
// one must be addressed to the endpoint or the topic to, and fit the type input.
func (n *Node) envelopeOf(m *driver.Message, to string, event bool, input reflect.Type) (*flow.Envelope, error) {
	if !m.IsPlain() {
		return flow.Decode(m.Body)
	}
	if to == "" || m.Plain().To != to {
		return nil, errors.New("this is a plain message that was addressed elsewhere")
	}
	e, err := plain.Envelope(m, event, n.now())
	if err == nil && !event {
		err = plain.CheckReplyTo(m.Plain().ReplyTo, n.config.Prefix)
	}
	if err != nil {
		return nil, err
	}
	return e, checkInput(func() error { return jsonvalue.CheckFit(e.Data, input) })
}

// envelopeOf also refuses a plain request whose key is unfit, as a sender in Go does itself.
func (h *hostedStage) envelopeOf(m *message) (*flow.Envelope, error) {
	if m.IsPlain() { // A broker may take more from a client than it would take back as a retry.
		if err := h.sizeLimit.Check(len(m.Body), "as plain JSON"); err != nil {
			return nil, err
		}
	}
	e, err := h.node.envelopeOf(&m.Message, h.plainAddress(), h.handler.Topic != "", h.handler.Input)
	if err != nil || h.keyRule == nil || !m.IsPlain() {
		return e, err
	}
	return e, checkInput(func() error {
		key, err := h.keyRule.KeyOf(e)
		if err != nil {
			return fmt.Errorf("%w: %w", errUnreadable, err)
		}
		return flow.KeyProblem(key)
	})
}

// checkInput runs a check that calls the application's decoders.
func checkInput(check func() error) (err error) {
	if panicked := fault.Recover(func() error { err = check(); return nil }); panicked != nil {
		return fmt.Errorf("%w: %s", errUnreadable, panicked.Error())
	}
	return err
}

// refusalReplies tell a waiting client that its message is dead-lettered for not fitting. After
// any other error it goes on waiting, as a Call does, since a reissue would bring its reply.
func (h *hostedStage) refusalReplies(r *run, cause *fault.Fault) []driver.Message {
	if cause.Reason != flow.ReasonUndecodable {
		return nil
	}
	told := errUnreadable
	if r.refusal != nil && !errors.Is(r.refusal, errUnreadable) {
		told = r.refusal
	}
	return plain.Answer(&r.Message, h.node.config.Prefix, flow.Failure{Code: flow.CodeInvalid, Message: told.Error()})
}

// repeatReplies tell a waiting client that it has used its message's id before. A message that
// comes again by the broker's or the node's doing gets none, since its own reply is on its way.
func (h *hostedStage) repeatReplies(m *message) []driver.Message {
	if m.Returns > 0 || m.retried() || m.commitInDoubt || m.in.Event {
		return nil
	}
	return plain.Answer(&m.Message, h.node.config.Prefix, flow.Failure{
		Code: flow.CodeDuplicate, Message: "a message with this id has been accepted already, and only that one gets the reply",
	})
}
