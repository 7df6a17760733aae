package nats

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"

	natsio "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// chunkSize is the object store's usual one.
const chunkSize = 128 << 10

// objects is an object store, which NATS' own tools can read. It does not go through the library's
// ObjectStore, which would leak in two ways: that keeps a record of each deleted object for ever,
// and names chunks at random, so that nobody can find those of a writer that has crashed.
type objects struct{ blobStream }

func declareObjects(ctx context.Context, s *session) (objects, error) {
	root := "$O." + s.names.blobs
	stream, err := declareBlobStream(ctx, s, jetstream.StreamConfig{Name: "OBJ_" + s.names.blobs, Subjects: []string{root + ".C.>", root + ".M.>"}, AllowRollup: true})
	return objects{stream}, err
}

func (o objects) chunksOf(key string) string { return "$O." + o.names.blobs + ".C." + key }

func (o objects) infoOf(key string) string {
	return "$O." + o.names.blobs + ".M." + base64.URLEncoding.EncodeToString([]byte(key))
}

func digestOf(data []byte) string {
	hash := sha256.New()
	hash.Write(data)
	return jetstream.GetObjectDigestValue(hash)
}

func (o objects) put(ctx context.Context, key string, data []byte) (err error) {
	info := jetstream.ObjectInfo{ObjectMeta: jetstream.ObjectMeta{Name: key}, Bucket: o.names.blobs, NUID: key, Size: uint64(len(data)), Digest: digestOf(data)}
	defer func() {
		if err != nil && info.Chunks > 0 { // A sender without a database has no marker that leads to them.
			go func() { _ = o.delete(context.WithoutCancel(ctx), key) }()
		}
	}()
	for chunk := range slices.Chunk(data, min(chunkSize, int(o.nc.MaxPayload()))) {
		info.Chunks++
		if err := o.publish(ctx, &natsio.Msg{Subject: o.chunksOf(key), Data: chunk}); err != nil {
			return err
		}
	}
	text, _ := json.Marshal(info) // It holds only strings, numbers and a zero time.
	return o.publish(ctx, &natsio.Msg{Subject: o.infoOf(key), Data: text})
}

func (o objects) get(ctx context.Context, key string) (data []byte, _ error) {
	msg, err := o.next(ctx, o.stream, o.infoOf(key), 1)
	if err != nil {
		return nil, err
	} else if msg == nil {
		return nil, fmt.Errorf("%w: %s", jetstream.ErrObjectNotFound, key)
	}
	var info jetstream.ObjectInfo
	if err := json.Unmarshal(msg.Data, &info); err != nil {
		return nil, fmt.Errorf("%w: %w", jetstream.ErrBadObjectMeta, err)
	}
	for from := uint64(1); uint64(len(data)) < info.Size; from = msg.Sequence + 1 {
		if msg, err = o.next(ctx, o.stream, o.chunksOf(info.NUID), from); err != nil {
			return nil, err
		} else if msg == nil {
			break
		}
		data = append(data, msg.Data...)
	}
	if digestOf(data) != info.Digest {
		return nil, fmt.Errorf("%w: %s", jetstream.ErrDigestMismatch, key)
	}
	return data, nil
}

func (o objects) delete(ctx context.Context, key string) error {
	if err := o.purge(ctx, o.infoOf(key)); err != nil {
		return err
	}
	return o.purge(ctx, o.chunksOf(key))
}
