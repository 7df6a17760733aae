package mats

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/matsgen/matsgen/runtime/internal/engine"
)

// ErrNoAttachment is wrapped by the error of [Stage.Attachment] for a name that
// the message does not have.
var ErrNoAttachment = engine.ErrNoAttachment

// Attach sends bytes or text beside the request, as they are, for one hop.
func Attach[Data ~[]byte | ~string](name string, data Data) SendOption {
	attachment := []byte(string(data)) // This copies it, since the caller may reuse its buffer.
	return engine.SendFunc(func(s *engine.Send) error { return s.Attach(name, attachment) })
}

// ReplyAttachments makes Call store the attachments of its reply in *into.
func ReplyAttachments(into *map[string][]byte) SendOption {
	return engine.SendFunc(func(s *engine.Send) error {
		if s.ReplyAttachments = into; into == nil {
			return errors.New("ReplyAttachments was given nil")
		}
		return nil
	})
}

// Attach sends a copy of data beside the stage's outcome, for one hop: with the
// request, the reply or the input of the next stage. In a gather it goes with
// each request.
func (s *Stage) Attach(name string, data []byte) error {
	return s.engine().Attach(name, bytes.Clone(data))
}

// Attachment returns what was attached to the message under a name. After a
// gather, an attachment of the reply at index 3 goes by "3/name".
func (s *Stage) Attachment(name string) ([]byte, error) {
	data, err := s.engine().Attachment(name)
	if err != nil {
		return nil, fmt.Errorf("mats: %w", err)
	}
	return data, nil
}
