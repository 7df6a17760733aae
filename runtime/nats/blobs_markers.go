package nats

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/matsgen/matsgen/runtime/internal/blobstore"
)

// A marker's time falls in a period of 16 seconds, whose number has periodBits bits. Stored
// subjects depend on these, so they never change.
const (
	periodSeconds = 16
	periodBits    = 28
)

// markers is a stream with an empty message for each marker. A stream is in the order of arrival,
// whereas a release may be dated days ahead. So a marker's subject has a token for each bit of its
// period, and the subjects of a folder form a binary tree that wildcards can search in order of time.
type markers struct{ blobStream }

func declareMarkers(ctx context.Context, s *session) (markers, error) {
	stream, err := declareBlobStream(ctx, s, jetstream.StreamConfig{Name: s.names.blobNotes, Subjects: []string{s.names.all("blob")}})
	return markers{stream}, err
}

func (m markers) root(folder string) string { return m.names.subject("blob", folder) + "." }

// subject gives a time outside the years 1970 to 2106 the first or the last period, which keeps the order.
func (m markers) subject(marker blobstore.Name) string {
	period := min(max(marker.At.Unix()/periodSeconds, 0), 1<<periodBits-1)
	bits := strings.Split(fmt.Sprintf("%0*b", periodBits, period), "")
	return m.root(marker.Folder) + strings.Join(bits, ".") + "." + strings.TrimPrefix(marker.String(), marker.Folder)
}

// list yields a folder's markers, oldest first, until yield returns false.
func (m markers) list(ctx context.Context, folder string, yield func(blobstore.Name) bool) error {
	// walk visits a branch of the tree. A subject that is known to be in it saves asking whether it is empty.
	var walk func(branch string, depth int, known string) (more bool, _ error)
	walk = func(branch string, depth int, known string) (bool, error) {
		if !strings.HasPrefix(known, branch) {
			msg, err := m.next(ctx, branch+">", 1)
			if msg == nil {
				return err == nil, err
			}
			known = msg.Subject
		}
		if depth < periodBits {
			if more, err := walk(branch+"0.", depth+1, known); !more {
				return false, err
			}
			return walk(branch+"1.", depth+1, known)
		}
		subjects, err := m.subjects(ctx, branch+">")
		for _, subject := range subjects {
			if marker, ok := blobstore.ParseMarker(folder, folder+strings.TrimPrefix(subject, branch)); ok && !yield(marker) {
				return false, nil
			}
		}
		return err == nil, err
	}
	_, err := walk(m.root(folder), 0, "")
	return err
}

// subjects returns those that match a filter, in order.
func (m markers) subjects(ctx context.Context, filter string) (subjects []string, _ error) {
	err := m.call(ctx, func(ctx context.Context) error {
		// Info writes to its handle, so it must not have the shared one.
		stream, err := m.js.Stream(ctx, m.names.blobNotes)
		if err != nil {
			return err
		}
		info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
		if err == nil {
			subjects = slices.Sorted(maps.Keys(info.State.Subjects))
		}
		return err
	})
	return subjects, err
}
