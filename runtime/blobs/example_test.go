package blobs_test

import (
	"context"
	"fmt"
	"log"

	"gocloud.dev/blob/memblob"

	"github.com/matsgen/matsgen/runtime/blobs"
)

// Applications only put the Store in their nodes' configuration, with a bucket
// from a package such as s3blob or fileblob. This is what a node does with it.
func Example() {
	ctx := context.Background()
	bucket := memblob.OpenBucket(nil)
	store := blobs.New(bucket)

	key, err := store.Put(ctx, []byte("a large invoice"))
	if err != nil {
		log.Fatal(err)
	}
	data, err := store.Get(ctx, key)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", data)
	bucket.Close()
	// Output: a large invoice
}
