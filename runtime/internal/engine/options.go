package engine

import (
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/jsonvalue"
)

const defaultTimeToLive = 5 * time.Minute

// A Send is the start or the resume of a flow, with its options applied.
type Send struct {
	flow.Initiation
	Kind InitiationKind
	// CallersTx is the application's own transaction, if the send is to join one.
	CallersTx        driver.CallersTx
	ReplyAttachments *map[string][]byte
	NonPersistent    bool
	// ShapesFlow says that an option is about a whole flow, and so cannot apply to a resume.
	ShapesFlow bool
	// Hold is for how many milliseconds a resume waits for its flow.
	Hold int64

	// encoded, if set, is called once interceptors have seen the messages, and their blobs are stored.
	encoded func() error
}

// Attach sends data, which it takes over, beside the request.
func (s *Send) Attach(name string, data []byte) (err error) {
	s.Attachments, err = withAttachment(s.Attachments, name, data)
	return err
}

// NewSend encodes the value that is to go to an endpoint, a topic or a stage.
func NewSend[T any, O SendOption](n *Node, kind InitiationKind, to string, value T, options []O) (*Send, error) {
	data, err := jsonvalue.Marshal(&value)
	if err != nil {
		return nil, err
	}
	s := &Send{Kind: kind, Initiation: flow.Initiation{
		Flow: flow.Identity{ID: uuid.Must(uuid.NewV7()), App: n.config.App, AppVersion: n.config.Version, Trace: n.config.Trace},
		To:   to, Event: kind == ByPublish, Data: data,
	}}
	for _, option := range options {
		if err := option.adjustSend(s); err != nil {
			return nil, err
		}
	}
	switch {
	case s.TimeToLive != 0 && !s.NonPersistent:
		return nil, errors.New("TimeToLive would lose a persistent flow; add NonPersistent")
	case s.ReplyAttachments != nil && kind != ByCall:
		return nil, errors.New("ReplyAttachments is for Call")
	case s.TimeToLive == 0 && s.NonPersistent:
		s.TimeToLive = Millis(defaultTimeToLive)
	}
	return s, nil
}

// A SendOption is a mats.SendOption.
type SendOption interface{ adjustSend(*Send) error }

// A SendFunc is a function as a SendOption.
type SendFunc func(*Send) error

func (f SendFunc) adjustSend(s *Send) error { return f(s) }

// A NextOption is a mats.NextOption.
type NextOption interface{ adjustNext(*flow.Next) }

// AdjustNext applies options to a move.
func AdjustNext[O NextOption](next *flow.Next, options []O) {
	for _, option := range options {
		option.adjustNext(next)
	}
}

// Direct is the option of mats.Direct.
type Direct struct{}

func (Direct) adjustNext(next *flow.Next) { next.Direct = true }

// After is the option of mats.After, for both a send and a move.
type After time.Duration

func (d After) adjustNext(next *flow.Next) { next.After = Millis(time.Duration(d)) }

func (d After) adjustSend(s *Send) error {
	s.After = Millis(time.Duration(d))
	return nil
}

var _ SendOption = After(0)

// Millis converts to the unit of envelopes. It rounds up, so that nothing comes early.
func Millis(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return (d - 1).Milliseconds() + 1
}

// ReplyTo is what mats.ReplyTo is made of.
type ReplyTo struct {
	frame flow.Frame
	err   error
}

// NewReplyTo returns the address of a reply, whose use fails with err unless that is nil.
func NewReplyTo(frame flow.Frame, err error) ReplyTo { return ReplyTo{frame, err} }

// Frame returns the caller that the reply goes to.
func (r ReplyTo) Frame() (*flow.Frame, error) {
	if r.frame.To == "" {
		return nil, errors.New("replyTo is empty; make it with a generated ReplyTo function")
	}
	return &r.frame, r.err
}
