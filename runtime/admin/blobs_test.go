package admin_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"gocloud.dev/blob"
	"gocloud.dev/blob/memblob"

	"github.com/matsgen/matsgen/internal/testserver"
	"github.com/matsgen/matsgen/runtime/admin"
	"github.com/matsgen/matsgen/runtime/blobs"
	"github.com/matsgen/matsgen/runtime/codegen"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/driver/drivertest"
	"github.com/matsgen/matsgen/runtime/internal/flow"
	"github.com/matsgen/matsgen/runtime/mats"
)

// releasedQueue and its bodies are read by other versions too, and so are spelled out.
var releasedQueue = driver.Queue{Name: "mats~released-blobs"}

func withBlob(key string) change {
	return func(e *flow.Envelope, _ *flow.Cause) { e.Attachments = []flow.Attachment{{Name: "scan", Blob: key}} }
}

func (r *rig) nextReleased(deliveries <-chan driver.Delivery) []string {
	r.Helper()
	var body struct{ Blobs []string }
	r.check(json.Unmarshal(drivertest.Await(r, deliveries).Body, &body))
	return body.Blobs
}

func TestDeletingTheLastCopyOfALetterReleasesItsBlobs(t *testing.T) {
	onEachBroker(t, map[string]func(*rig){"copies": func(r *rig) {
		twin := letter(0, withBlob("shared"))
		mutedTwin := twin
		mutedTwin.To.Name = endpoint + "~muted"
		r.bury(letter(1, withBlob("reissued")), letter(2, withBlob("muted")))
		must(r.Reissue(r.ctx, dead, admin.Action{IDs: []string{must(r.Get(r.ctx, dead, "trace1")).ID}}))
		must(r.Mute(r.ctx, dead, all))
		r.bury(letter(3, withBlob("alone")), twin, mutedTwin, letter(4))

		deliveries, _ := r.raw.Listen(releasedQueue, 10)
		r.equal(must(r.Delete(r.ctx, dead, all)).Done, 3)
		r.equal(r.nextReleased(deliveries), []string{"alone"})
		r.equal(must(r.Delete(r.ctx, muted, all)).Done, 2)
		r.equal(r.nextReleased(deliveries), []string{"muted", "shared"})
	}})
}

func TestNodeReleasesTheBlobOfADeletedLetter(t *testing.T) {
	r, bucket := inMemory(t), memblob.OpenBucket(nil)
	node := must(mats.New(mats.Config{App: "order", Broker: r.config.Broker, Prefix: r.config.Prefix, Blobs: blobs.New(bucket), Logger: quiet}))
	codegen.HostTerminator(node, endpoint, func(context.Context, *mats.Stage, int) error {
		return mats.Refuse(errors.New("unreadable"))
	}, []mats.HostOption{mats.AtLeastOnce()})
	r.check(node.Start(r.ctx))
	defer func() { r.check(node.Stop(r.ctx)) }()
	r.check(codegen.NewTerminator[int](node, endpoint).Send(r.ctx, 1, mats.Attach("scan", make([]byte, 1<<20))))
	key := must(r.Get(r.ctx, dead, r.awaitLetters(1).Letters[0].ID)).Message.Attachments[0].Blob
	released := func() bool {
		markers, _, err := bucket.ListPage(r.ctx, blob.FirstPageToken, 100, &blob.ListOptions{Prefix: "released/"})
		r.check(err)
		return slices.ContainsFunc(markers, func(m *blob.ListObject) bool { return strings.HasSuffix(m.Key, key) })
	}
	r.equal(released(), false)
	must(r.Delete(r.ctx, dead, all))
	testserver.Eventually(r, "the blob is released", released)
}
