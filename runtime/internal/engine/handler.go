package engine

import (
	"errors"
	"reflect"

	"github.com/matsgen/matsgen/runtime/internal/fault"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
)

// A Handler is a stage's code with its types erased.
type Handler struct {
	// Name is empty for an endpoint's first stage.
	Name string
	// Run leaves its decision in the Stage, and ends with [Stage.Accept].
	Run func(*Stage) error
	// Catches says that Run takes failures as well.
	Catches   bool
	Modifiers flow.Modifiers
	// NeedsInbox says that the stage would go wrong if it were hosted AtLeastOnce.
	NeedsInbox bool
	// Topic is set for a subscription.
	Topic string
	// CheckResume is set for a stage that a resume leads to. It is a [CheckInput].
	CheckResume func(input []byte) error
	// Input is the type that a plain message must fit.
	Input reflect.Type
	// State and Reply are only for people to read, and may be nil.
	State, Reply reflect.Type

	schedule *hostedSchedule
}

func (h *Handler) check(hosting Hosting) (err error) {
	if h.Name != "" {
		err = flow.CheckName("stage name", h.Name)
	}
	for _, id := range []string{h.Topic, h.Modifiers.Undo} {
		if id != "" {
			err = errors.Join(err, flow.CheckEndpointID(id))
		}
	}
	if (h.NeedsInbox || hosting.Key != nil && h.Name == "") && hosting.AtLeastOnce {
		err = errors.Join(err, errors.New("keys, timeouts, gathers, awaits and schedules rely on the inbox, so they cannot be hosted AtLeastOnce"))
	}
	return err
}

// OneStage returns the handler of an endpoint that has no state.
func OneStage[Req any](handle func(*Stage, Req) (flow.Decision, error)) Handler {
	return Handler{Input: reflect.TypeFor[Req](), Run: func(s *Stage) error {
		request, err := DecodeInput[Req](s.in)
		if err != nil {
			return err
		}
		return s.Accept(s.Decide(handle(s, request)))
	}}
}

// DecodeInput returns the request, reply or event that a message holds.
func DecodeInput[T any](e *flow.Envelope) (none T, _ error) {
	if len(e.Results) > 0 {
		return none, fault.Errorf(flow.ReasonUndecodable, "the message holds the answers of a gather, and the stage does not gather")
	}
	return Decode[T](e.Data)
}

// Decode returns a value from a message. Its error dead-letters the message.
func Decode[T any](data []byte) (T, error) {
	value, err := jsonvalue.Unmarshal[T](data)
	if err != nil {
		return value, &fault.Fault{Reason: flow.ReasonUndecodable, Err: err}
	}
	return value, nil
}
