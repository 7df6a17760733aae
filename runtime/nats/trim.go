package nats

import (
	"context"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// trimTime is the time between two trims, and trimLock lets one connection do them.
	trimTime = 5 * time.Second
	trimLock = "~trim"
	// maxDeferrals bounds the wait for a good moment, which never comes while a consumer stays behind.
	maxDeferrals = int(time.Minute / trimTime)
)

// A trimmer removes the start of a shared stream, up to the first message that a consumer still wants.
//
// Interest retention would do that message by message. But a member of a cluster that meets such a removal
// as it restarts forgets which later messages are unacknowledged, and loses them once it leads.
type trimmer struct {
	*session
	name string
	// deferrals counts the trims in a row that have been put off.
	deferrals int
}

func (t *trimmer) trim(ctx context.Context) error {
	stream, err := t.stream(ctx, t.name)
	if stream == nil {
		return err
	}
	began := stream.CachedInfo()
	keep, unattended, err := t.firstKept(ctx, stream)
	if err != nil || !t.due(keep > began.State.FirstSeq, unattended) {
		return err
	}
	if stream, err = t.stream(ctx, t.name); stream == nil || !stream.CachedInfo().Created.Equal(began.Created) {
		return err
	}
	return t.call(ctx, func(ctx context.Context) error { return stream.Purge(ctx, jetstream.WithPurgeSequence(keep)) })
}

// due puts a trim off while a consumer is unattended. Its messages may have been given back,
// and a purge would have them wait out a lease, during which later ones overtake them.
func (t *trimmer) due(removable, unattended bool) bool {
	if removable && unattended && t.deferrals < maxDeferrals {
		t.deferrals++
		return false
	}
	t.deferrals = 0
	return removable
}

// firstKept returns the place before which no consumer wants a message. One is unattended if it has open messages and nobody pulls.
func (s *session) firstKept(ctx context.Context, stream jetstream.Stream) (keep uint64, unattended bool, _ error) {
	// A consumer that is created from now on begins later. The last message stays, since some
	// servers empty a stream without regard to what has just arrived.
	name, state := stream.CachedInfo().Config.Name, stream.CachedInfo().State
	if keep = state.LastSeq; state.Msgs <= 1 {
		return 0, false, nil
	}
	consumers, err := s.consumerNames(ctx, stream)
	if err != nil {
		return 0, false, err
	}
	for _, consumer := range consumers {
		info, err := s.consumerInfo(ctx, name, consumer)
		if info == nil { // It may be gone, but a member that has just started says the same.
			return 0, false, err
		}
		wanted, err := s.firstWanted(ctx, stream, info)
		if keep = min(keep, wanted); err != nil || keep <= state.FirstSeq {
			return 0, false, err
		}
		unattended = unattended || info.NumAckPending > 0 && info.NumWaiting == 0
	}
	return keep, unattended, nil
}

// consumerNames includes a consumer without a leader, which a list of their figures would leave out.
func (s *session) consumerNames(ctx context.Context, stream jetstream.Stream) (names []string, _ error) {
	err := s.call(ctx, func(ctx context.Context) error {
		list := stream.ConsumerNames(ctx)
		for name := range list.Name() {
			names = append(names, name)
		}
		return list.Err()
	})
	return names, err
}

// firstWanted asks the stream, since a consumer counts what waits in a replica that may lag.
func (s *session) firstWanted(ctx context.Context, stream jetstream.Stream, c *jetstream.ConsumerInfo) (place uint64, _ error) {
	done, filters := c.AckFloor.Stream, c.Config.FilterSubjects
	if c.NumAckPending == 0 {
		done = c.Delivered.Stream
	}
	if len(filters) == 0 {
		filters = []string{c.Config.FilterSubject}
	}
	place = math.MaxUint64
	for _, filter := range filters {
		msg, err := s.next(ctx, stream, filter, done+1)
		if err != nil {
			return 0, err
		} else if msg != nil {
			place = min(place, msg.Sequence)
		}
	}
	return place, nil
}
