package mats

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/internal/relay"
)

const (
	// offloadFrom is the size from which an attachment goes to Config.Blobs.
	offloadFrom       = 256 << 10
	maxAttachmentName = 255
)

// ErrNoAttachment is wrapped by the error of [Stage.Attachment] for a name that
// the message does not have.
var ErrNoAttachment = errors.New("no such attachment")

// Attach sends bytes or text beside the request, as they are, for one hop.
func Attach[Data ~[]byte | ~string](name string, data Data) SendOption {
	attachment := []byte(string(data)) // a copy, since the caller may reuse its buffer
	return sendOption(func(s *sending) (err error) {
		s.Attachments, err = attach(s.Attachments, name, attachment)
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
	attachments, err := attach(s.attachments, name, bytes.Clone(data))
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

// attach replaces an attachment of the same name.
func attach(to []flow.Attachment, name string, data []byte) ([]flow.Attachment, error) {
	if name == "" || len(name) > maxAttachmentName || !utf8.ValidString(name) {
		return nil, fmt.Errorf("%w: an attachment's name must be 1 to %d bytes of valid UTF-8", ErrUnsendable, maxAttachmentName)
	}
	to = slices.DeleteFunc(to, func(a flow.Attachment) bool { return a.Name == name })
	return append(to, flow.Attachment{Name: name, Size: len(data), Data: data}), nil
}

func (n *Node) load(ctx context.Context, a flow.Attachment) ([]byte, error) {
	if a.Blob == "" {
		return bytes.Clone(a.Data), nil // a retry must find the message unchanged
	}
	if n.blobs == nil {
		return nil, fmt.Errorf("mats: the attachment %q is in a blob store: set Config.Blobs", a.Name)
	}
	data, err := n.blobs.Get(ctx, a.Blob)
	if err != nil {
		return nil, fmt.Errorf("mats: load the attachment %q: %w", a.Name, err)
	}
	return data, nil
}

// offload returns the attachments with the large ones moved to the blob store,
// as far as it got.
func (n *Node) offload(ctx context.Context, attachments []flow.Attachment) ([]flow.Attachment, error) {
	attachments = slices.Clone(attachments)
	for i, a := range attachments {
		if n.blobs == nil || a.Size < offloadFrom {
			continue
		}
		key, err := n.blobs.Put(ctx, a.Data)
		if err != nil {
			return attachments, fmt.Errorf("store the attachment %q: %w", a.Name, err)
		}
		attachments[i] = flow.Attachment{Name: a.Name, Blob: key}
	}
	return attachments, nil
}

// release lets go of blobs in the background. If that fails they stay for good,
// which costs only space.
func (n *Node) release(attachments []flow.Attachment) {
	if n.blobs == nil || !slices.ContainsFunc(attachments, func(a flow.Attachment) bool { return a.Blob != "" }) {
		return
	}
	n.relay.Background(func() {
		for _, a := range attachments {
			if a.Blob == "" {
				continue
			}
			ctx, cancel := context.WithTimeout(context.Background(), relay.StoreTimeout)
			if err := n.blobs.Release(ctx, a.Blob, n.clock.Now()); err != nil {
				n.logger.Warn("cannot release a blob; it will stay", "blob", a.Blob, "error", err)
			}
			cancel()
		}
	})
}
