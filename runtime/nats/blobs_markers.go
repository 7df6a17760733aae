package nats

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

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
type markers struct {
	blobStream
	// floors has a floor for each folder that has been listed.
	floors *sync.Map
}

// A floor says that a folder's markers with subjects before some branch all come after some
// sequence number. Older servers scan a stream for a wildcard, and this keeps that to its new part.
type floor struct {
	branch   string
	sequence uint64
	// created tells the stream from one that has replaced it.
	created time.Time
}

// afterAll is the branch of an empty folder's floor.
const afterAll = "\xff"

// start returns the first sequence number that a marker in a branch may have.
func (f floor) start(branch string) uint64 {
	if branch < f.branch && !strings.HasPrefix(f.branch, branch) {
		return f.sequence + 1
	}
	return 1
}

func declareMarkers(ctx context.Context, s *session) (markers, error) {
	stream, err := declareBlobStream(ctx, s, jetstream.StreamConfig{Name: s.names.blobNotes, Subjects: []string{s.names.all("blob")}})
	return markers{stream, new(sync.Map)}, err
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
	info, err := m.info(ctx)
	if err != nil {
		return err
	}
	stored, _ := m.floors.Load(folder)
	earlier, _ := stored.(floor)
	if !earlier.created.Equal(info.Created) || earlier.sequence > info.State.LastSeq {
		earlier = floor{}
	}
	found := floor{afterAll, info.State.LastSeq, info.Created}

	// walk visits a branch of the tree. A subject that is known to be in it saves asking whether it is empty.
	var walk func(branch string, depth int, known string) (more bool, _ error)
	walk = func(branch string, depth int, known string) (bool, error) {
		if !strings.HasPrefix(known, branch) {
			msg, err := m.next(ctx, m.stream, branch+">", earlier.start(branch))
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
		found.branch = min(found.branch, branch)
		period, err := m.info(ctx, jetstream.WithSubjectFilter(branch+">"))
		if err != nil {
			return false, err
		}
		for _, subject := range slices.Sorted(maps.Keys(period.State.Subjects)) {
			if marker, ok := blobstore.ParseMarker(folder, folder+strings.TrimPrefix(subject, branch)); ok && !yield(marker) {
				return false, nil
			}
		}
		return true, nil
	}
	if _, err = walk(m.root(folder), 0, ""); err == nil {
		m.floors.Store(folder, found)
	}
	return err
}

func (m markers) info(ctx context.Context, options ...jetstream.StreamInfoOpt) (info *jetstream.StreamInfo, _ error) {
	err := m.call(ctx, func(ctx context.Context) error {
		// Info writes to its handle, so it must not have the shared one.
		stream, err := m.js.Stream(ctx, m.names.blobNotes)
		if err == nil {
			info, err = stream.Info(ctx, options...)
		}
		return err
	})
	return info, err
}
