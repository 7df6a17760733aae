package nats

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// trimTime is the time between two trims, and trimLock lets one connection do them.
	trimTime = 5 * time.Second
	trimLock = "~trim"
)

// trim removes the start of a shared stream, up to the first message that a consumer still wants.
//
// Interest retention would do that message by message. But a member of a cluster that meets such a removal
// as it restarts forgets which later messages are unacknowledged, and loses them once it leads.
func (s *session) trim(ctx context.Context, name string) error {
	stream, err := s.stream(ctx, name)
	if stream == nil || stream.CachedInfo().State.Msgs <= 1 {
		return err
	}
	// A consumer that is created from now on begins later. The last message stays, since some
	// servers empty a stream without regard to what has just arrived.
	state := stream.CachedInfo().State
	keep := state.LastSeq
	var consumers []string
	err = s.call(ctx, func(ctx context.Context) error {
		names := stream.ConsumerNames(ctx) // Unlike their figures, these include a consumer without a leader.
		for name := range names.Name() {
			consumers = append(consumers, name)
		}
		return names.Err()
	})
	for i := 0; i < len(consumers) && err == nil && keep > state.FirstSeq; i++ {
		var wanted *jetstream.RawStreamMsg
		if wanted, err = s.firstWanted(ctx, stream, consumers[i]); wanted != nil {
			keep = min(keep, wanted.Sequence)
		}
	}
	if err != nil || keep <= state.FirstSeq {
		return err
	}
	return s.call(ctx, func(ctx context.Context) error { return stream.Purge(ctx, jetstream.WithPurgeSequence(keep)) })
}

// firstWanted asks the stream, since a consumer counts what waits in a replica that may lag. It is nil if there is none.
func (s *session) firstWanted(ctx context.Context, stream jetstream.Stream, consumer string) (*jetstream.RawStreamMsg, error) {
	info, err := s.consumerInfo(ctx, stream.CachedInfo().Config.Name, consumer)
	if info == nil {
		return nil, err
	}
	var done uint64
	switch {
	case info.NumAckPending == 0:
		done = info.Delivered.Stream
	case info.NumWaiting > 0: // Otherwise messages may be waiting to come again, and a purge would let later ones overtake them.
		done = info.AckFloor.Stream
	}
	return s.next(ctx, stream, info.Config.FilterSubject, done+1)
}
