package attach_test

import (
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/matsgen/matsgen/runtime/blobs"
	"github.com/matsgen/matsgen/runtime/driver"
	"github.com/matsgen/matsgen/runtime/internal/attach"
	"github.com/matsgen/matsgen/runtime/internal/flow"
)

func TestRepeatedReplyLosesABlobOnlyIfItsCommitSaysWhichAreKept(t *testing.T) {
	k := newKeeper(t, func(s *blobs.Store) driver.Blobs { return struct{ driver.Blobs }{s} })
	id, wait := uuid.New(), uuid.New()
	reply := func(stored []driver.PendingBlob) *flow.Envelope {
		e := &flow.Envelope{ID: id, Payload: flow.Payload{Attachments: []flow.Attachment{{Blob: stored[0].Key}}}}
		e.Return.Wait = wait
		return e
	}
	kept, spare := offload(t, k), offload(t, k)
	if k.ReleaseRepeat(reply(kept), func() {}); !survivesPruning(t, k, kept) {
		t.Fatal("the blob of a reply that the first release has handled is gone")
	}

	changes := driver.Changes{At: noon, Inbox: []driver.InboxKey{{Stage: "f.T.top", MessageID: id}}}
	k.Plan(&attach.Commit{Replies: []attach.Reply{{Envelope: reply(kept), Kept: reply(kept).Attachments}}}, &changes)
	check(t, k.Store.Begin(time.Time{}).Commit(t.Context(), changes, false))
	k.ReleaseRepeat(reply(kept), func() {})
	k.ReleaseRepeat(reply(spare), func() {})
	if !survivesPruning(t, k, kept) || survivesPruning(t, k, spare) {
		t.Error("want the kept blob to stay, and the spare one to go")
	}
}
