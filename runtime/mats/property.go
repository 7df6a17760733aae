package mats

import (
	"fmt"

	"github.com/matsgen/matsgen/runtime/internal/engine"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
)

// A Property is a named value that follows a flow from where it is set: down and
// back up the stack, and into the flows that its stages start. It suits what is
// not part of any contract, such as a tenant. Declare each once, in a package
// that the services share:
//
//	const Tenant = mats.Property[string]("tenant")
type Property[T any] string

// With sets the property for a flow that is being started.
func (p Property[T]) With(value T) SendOption {
	return engine.SendFunc(func(s *engine.Send) error {
		data, err := jsonvalue.MarshalProperty(&value)
		s.Properties = flow.WithProperty(s.Properties, string(p), data)
		return err
	})
}

// A Carrier holds properties: a *[Stage], a generated flow, or a *[Message].
type Carrier interface {
	envelope() *flow.Envelope
}

func (s *Stage) envelope() *flow.Envelope   { return s.engine().Message() }
func (m *Message) envelope() *flow.Envelope { return m.e }

// Set sets the property from this stage or message on.
func (p Property[T]) Set(on Carrier, value T) error {
	data, err := jsonvalue.MarshalProperty(&value)
	if e := on.envelope(); err == nil {
		e.Properties = flow.WithProperty(e.Properties, string(p), data)
	}
	return err
}

// Get returns the property's value, and whether it is set. It fails only if the
// value is not a T.
func (p Property[T]) Get(from Carrier) (value T, set bool, err error) {
	data, set := from.envelope().Properties[string(p)]
	if !set {
		return value, false, nil
	}
	if value, err = jsonvalue.Unmarshal[T](data); err != nil {
		return value, set, fmt.Errorf("mats: property %q: %w", string(p), err)
	}
	return value, set, nil
}
