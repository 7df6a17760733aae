package nats_test

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	natsio "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/internal/blobstore/blobtest"
	"github.com/matsgen/matsgen/runtime/nats"
)

// A blobRig is a prefix of its own on a server, and a client's view of that.
type blobRig struct {
	t           *testing.T
	url, prefix string
	js          jetstream.JetStream
}

func newBlobRig(t *testing.T, url string) blobRig {
	_, js := connectPlainly(t, url)
	return blobRig{t, url, rand.Text()[:8], js}
}

func (r blobRig) open() driver.PendingBlobs {
	store := nats.New(r.url).Blobs(r.prefix)
	r.t.Cleanup(func() { store.Close() })
	return store
}

func (r blobRig) streams() (streams []jetstream.Stream) {
	names := r.js.StreamNames(r.t.Context())
	for name := range names.Name() {
		if strings.Contains(name, r.prefix) {
			stream, err := r.js.Stream(r.t.Context(), name)
			check(r.t, err)
			streams = append(streams, stream)
		}
	}
	check(r.t, names.Err())
	return streams
}

var markerSubject = regexp.MustCompile(`~blob\.([^.]+)\.(?:[01]\.)+(.+)`)

// names counts any message of a blob as that blob, so that it shows what a deletion has left.
func (r blobRig) names() (names []string) {
	seen := map[string]bool{}
	for _, stream := range r.streams() {
		info, err := stream.Info(r.t.Context(), jetstream.WithSubjectFilter(">"))
		check(r.t, err)
		for subject := range info.State.Subjects {
			last := subject[strings.LastIndex(subject, ".")+1:]
			name := "data/" + last
			if marker := markerSubject.FindStringSubmatch(subject); marker != nil {
				name = marker[1] + marker[2]
			} else if strings.Contains(subject, ".M.") {
				key, _ := base64.URLEncoding.DecodeString(last)
				name = "data/" + string(key)
			}
			if !seen[name] {
				seen[name], names = true, append(names, name)
			}
		}
	}
	return names
}

func TestBlobs(t *testing.T) {
	t.Parallel()
	blobtest.Run(t, func(t *testing.T) blobtest.Bucket {
		r := newBlobRig(t, testserver.NATS(t).URL())
		return blobtest.Bucket{Open: r.open, Names: r.names, IsNotFound: func(err error) bool { return errors.Is(err, jetstream.ErrObjectNotFound) }}
	})
}

func TestBlobsAreObjectsToOtherClients(t *testing.T) {
	t.Parallel()
	r, data := newBlobRig(t, testserver.NATS(t).URL()), bytes.Repeat([]byte("0123456"), 50_000)
	key, err := r.open().Put(t.Context(), data)
	check(t, err)
	var got []byte
	for _, stream := range r.streams() {
		if bucket, found := strings.CutPrefix(stream.CachedInfo().Config.Name, "OBJ_"); found {
			objects, err := r.js.ObjectStore(t.Context(), bucket)
			check(t, err)
			got, err = objects.GetBytes(t.Context(), key)
			check(t, err)
		}
	}
	if !bytes.Equal(got, data) {
		t.Errorf("the object store gave %d bytes that differ from the %d put", len(got), len(data))
	}
}

func TestBlobsPruneWithoutReadingTheMarkersThatAreNotDue(t *testing.T) {
	t.Parallel()
	r := newBlobRig(t, testserver.NATS(t).URL())
	store, now := r.open(), time.Now()
	for i := range 300 {
		check(t, store.Release(t.Context(), strings.Repeat("0", 32), now.Add(time.Duration(300-i)*time.Minute)))
	}
	requests, err := r.js.Conn().SubscribeSync("$JS.API.STREAM.MSG.GET.*")
	check(t, errors.Join(err, r.js.Conn().Flush()))
	_, err = store.Prune(t.Context(), now)
	check(t, errors.Join(err, r.js.Conn().Flush()))
	asked := 0
	for waiting, _, _ := requests.Pending(); waiting > 0; waiting-- {
		if request, err := requests.NextMsg(time.Minute); err == nil && strings.Contains(request.Subject, r.prefix) {
			asked++
		}
	}
	if asked == 0 || asked > 60 {
		t.Errorf("finding that nothing is due took %d reads", asked)
	}
}

func TestBlobsOutlastTheirServerUntilClosed(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), testserver.OwnNATS(t, testserver.NATSConfig("max_payload: 65536"))
	check(t, server.Kill())
	store, data := nats.New(server.URL()).Blobs(""), bytes.Repeat([]byte("0123456"), 50_000)
	defer store.Close()
	if _, err := store.Put(ctx, data); err == nil {
		t.Error("a blob was stored without a server")
	}
	check(t, server.Restart(ctx))
	key, err := store.Put(ctx, data)
	check(t, err)

	check(t, server.Kill())
	check(t, server.Restart(ctx))
	testserver.Eventually(t, "the blob can be read again", func() bool {
		got, _ := store.Get(ctx, key)
		return bytes.Equal(got, data)
	})
	check(t, store.Close())
	if _, err := store.Get(ctx, key); !errors.Is(err, natsio.ErrConnectionClosed) {
		t.Errorf("a closed store gave %v", err)
	}
}

func TestBlobsReplaceAConnectionThatTheServerHasEnded(t *testing.T) {
	t.Parallel()
	server, made := testserver.OwnNATS(t, testserver.NATSConfig("max_control_line: 400")), make(chan *natsio.Conn, 2)
	store := nats.New(server.URL(), natsio.ConnectHandler(func(nc *natsio.Conn) { made <- nc })).Blobs("")
	defer store.Close()
	key, err := store.Put(t.Context(), []byte("kept"))
	check(t, err)
	nc := drivertest.Await(t, made)
	check(t, nc.Publish(strings.Repeat("long", 200), nil))
	testserver.Eventually(t, "the connection to end", nc.IsClosed)
	if got, err := store.Get(t.Context(), key); string(got) != "kept" {
		t.Errorf("got %q and %v", got, err)
	}
}
