package matstest_test

import (
	"testing"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"

	"github.com/matsgen/matsgen/runtime/blobs"
	"github.com/matsgen/matsgen/runtime/mats"
	"github.com/matsgen/matsgen/runtime/matstest"
	"github.com/matsgen/matsgen/testdata/golden/travel/hotelapi"
)

func TestSettleWaitsForTheReleaseOfABlob(t *testing.T) {
	bucket, err := fileblob.OpenBucket(t.TempDir(), &fileblob.Options{NoTempDir: true})
	must(t, err)
	t.Cleanup(func() { must(t, bucket.Close()) })
	f := matstest.New(t, matstest.Rerun())
	sender := f.Node("trips", matstest.Blobs(blobs.New(bucket)))
	hostCounter(f.Node("hotel"), nil) // which cannot reach the bucket
	f.Start()
	must(t, hotelapi.NewHotelClient(sender).Release.Send(t.Context(), seven, mats.Attach("file", make([]byte, 256<<10))))
	f.Advance(time.Second)
	released, _, err := bucket.ListPage(t.Context(), blob.FirstPageToken, 10, &blob.ListOptions{Prefix: "released/"})
	must(t, err)
	equal(t, len(released), 1)
}
