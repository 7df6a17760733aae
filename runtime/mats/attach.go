package mats

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/matsgen/matsgen/runtime/internal/flow"
)

const maxAttachmentName = 255

// ErrNoAttachment is wrapped by the error of [Stage.Attachment] for a name that
// the message does not have.
var ErrNoAttachment = errors.New("no such attachment")

// Attach sends bytes or text beside the request, as they are, for one hop.
func Attach[Data ~[]byte | ~string](name string, data Data) SendOption {
	attachment := []byte(string(data)) // a copy, since the caller may reuse its buffer
	return sendOption(func(s *sending) (err error) {
		s.Attachments, err = withAttachment(s.Attachments, name, attachment)
		return err
	})
}

// ReplyAttachments makes Call store the attachments of its reply in *into.
func ReplyAttachments(into *map[string][]byte) SendOption {
	return sendOption(func(s *sending) error {
		if s.replyAttachments = into; into == nil {
			return errors.New("ReplyAttachments was given nil")
		}
		return nil
	})
}

// Attach sends a copy of data beside the stage's outcome, for one hop: with the
// request, the reply or the input of the next stage. In a gather it goes with
// each request.
func (s *Stage) Attach(name string, data []byte) error {
	attachments, err := withAttachment(s.attachments, name, bytes.Clone(data))
	if err == nil {
		s.attachments = attachments
	}
	return err
}

// Attachment returns what was attached to the message under a name. After a
// gather, an attachment of the reply at index 3 goes by "3/name".
func (s *Stage) Attachment(name string) ([]byte, error) {
	i := slices.IndexFunc(s.in.Attachments, func(a flow.Attachment) bool { return a.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("mats: %w: %q", ErrNoAttachment, name)
	}
	return s.work.node.load(s.ctx, s.in.Attachments[i])
}

// withAttachment replaces an attachment of the same name.
func withAttachment(to []flow.Attachment, name string, data []byte) ([]flow.Attachment, error) {
	if name == "" || len(name) > maxAttachmentName || !utf8.ValidString(name) {
		return nil, fmt.Errorf("%w: an attachment's name must be 1 to %d bytes of valid UTF-8", ErrUnsendable, maxAttachmentName)
	}
	to = slices.DeleteFunc(to, func(a flow.Attachment) bool { return a.Name == name })
	return append(to, flow.Attachment{Name: name, Size: len(data), Data: data}), nil
}
