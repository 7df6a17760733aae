package nats

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"sync"

	natsio "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/blobstore"
)

// Blobs is a [driver.PendingBlobs] in JetStream's object store.
type Blobs struct {
	pendingBlobs
	bucket *blobBucket
}

type pendingBlobs = driver.PendingBlobs

// Blobs returns the store for the large attachments of the nodes with the given Config.Prefix, which
// is empty for the default. It is for their Config.Blobs.
//
// It does no I/O. The store makes a connection of its own on first use, and restores that by itself.
func (b *Broker) Blobs(prefix string) *Blobs {
	bucket := &blobBucket{broker: b, client: driver.Client{Name: "matsgen blobs", Prefix: cmp.Or(prefix, "mats.")}}
	return &Blobs{blobstore.New(bucket), bucket}
}

// Close ends the store's connection. Call it once the nodes that use the store have stopped.
func (b *Blobs) Close() error {
	b.bucket.mu.Lock()
	defer b.bucket.mu.Unlock()
	if b.bucket.closed = true; b.bucket.session != nil {
		b.bucket.session.nc.Close()
	}
	return nil
}

// A blobBucket is a [blobstore.Bucket]. It tries everything once, since a node waits out an outage itself.
type blobBucket struct {
	broker *Broker
	client driver.Client

	mu      sync.Mutex
	closed  bool
	session *session
	// streams is nil until they are declared, and again after an error, since they may have been deleted.
	streams *blobStreams
}

type blobStreams struct {
	objects objects
	markers markers
}

func (b *blobBucket) Write(ctx context.Context, name blobstore.Name, data []byte) error {
	return b.use(ctx, func(s *blobStreams) error {
		if name.IsBlob() {
			return s.objects.put(ctx, name.Key, data)
		}
		return s.markers.publish(ctx, &natsio.Msg{Subject: s.markers.subject(name)})
	})
}

func (b *blobBucket) Read(ctx context.Context, name blobstore.Name) (data []byte, _ error) {
	err := b.use(ctx, func(s *blobStreams) (err error) {
		data, err = s.objects.get(ctx, name.Key)
		return err
	})
	return data, err
}

func (b *blobBucket) Delete(ctx context.Context, name blobstore.Name) error {
	return b.use(ctx, func(s *blobStreams) error {
		if name.IsBlob() {
			return s.objects.delete(ctx, name.Key)
		}
		return s.markers.purge(ctx, s.markers.subject(name))
	})
}

func (b *blobBucket) List(ctx context.Context, folder string) iter.Seq2[blobstore.Name, error] {
	return func(yield func(blobstore.Name, error) bool) {
		err := b.use(ctx, func(s *blobStreams) error {
			return s.markers.list(ctx, folder, func(marker blobstore.Name) bool { return yield(marker, nil) })
		})
		if err != nil {
			yield(blobstore.Name{}, err)
		}
	}
}

func (b *blobBucket) use(ctx context.Context, work func(*blobStreams) error) error {
	streams, err := b.prepare(ctx)
	if err == nil {
		if err = work(streams); err == nil {
			return nil
		}
		b.mu.Lock()
		b.streams = nil
		b.mu.Unlock()
	}
	return fmt.Errorf("nats: %w", err)
}

// prepare holds no lock while it waits for the server, so that each caller keeps to its own context.
func (b *blobBucket) prepare(ctx context.Context) (_ *blobStreams, err error) {
	b.mu.Lock()
	closed, s, streams := b.closed, b.session, b.streams
	b.mu.Unlock()
	switch {
	case closed:
		return nil, natsio.ErrConnectionClosed
	case !s.usable():
		if s, err = b.connect(ctx); err != nil {
			return nil, err
		}
	case streams != nil:
		return streams, ctx.Err()
	}
	streams = new(blobStreams)
	if streams.objects, err = declareObjects(ctx, s); err == nil {
		streams.markers, err = declareMarkers(ctx, s)
	}
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.streams = streams
	return streams, nil
}

// usable is false after some errors of the server's, from which the library never reconnects.
func (s *session) usable() bool { return s != nil && !s.nc.IsClosed() }

// connect keeps the first of the sessions that several callers may open at once.
func (b *blobBucket) connect(ctx context.Context) (*session, error) {
	s, err := b.broker.open(ctx, b.client)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.session.usable() {
		b.session = s
	}
	if b.closed || b.session != s {
		s.nc.Close()
	}
	return b.session, nil
}

// A blobStream is one of the two streams of a blob store. Only its leader answers reads, since a
// replica may not yet have what another node has just written.
type blobStream struct {
	*session
	stream jetstream.Stream
}

// declareBlobStream leaves an existing stream as it is.
func declareBlobStream(ctx context.Context, s *session, config jetstream.StreamConfig) (blobStream, error) {
	declared := blobStream{session: s}
	config.Discard = jetstream.DiscardNew // A limit that an operator sets must not delete blobs.
	err := s.call(ctx, func(ctx context.Context) (err error) {
		declared.stream, err = s.findOrCreateStream(ctx, config)
		return err
	})
	if err != nil {
		return declared, fmt.Errorf("declare %s: %w", config.Name, err)
	}
	return declared, nil
}

func (s blobStream) publish(ctx context.Context, msg *natsio.Msg) error {
	return s.call(ctx, func(ctx context.Context) error { _, err := s.js.PublishMsg(ctx, msg); return err })
}

func (s blobStream) purge(ctx context.Context, subject string) error {
	return s.call(ctx, func(ctx context.Context) error { return s.stream.Purge(ctx, jetstream.WithPurgeSubject(subject)) })
}
