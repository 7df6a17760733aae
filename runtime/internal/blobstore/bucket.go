package blobstore

import (
	"context"
	"errors"
	"iter"
	"strings"
	"time"
)

// A Bucket holds blobs and markers. It is safe for concurrent use.
type Bucket interface {
	// Write stores a blob or a marker durably. A marker has no data, and may be written again.
	Write(ctx context.Context, name Name, data []byte) error
	// Read returns the data of a blob.
	Read(ctx context.Context, name Name) ([]byte, error)
	// Delete leaves nothing behind, even of a Write that failed, and does not mind a missing name.
	Delete(ctx context.Context, name Name) error
	// List yields a folder's markers, oldest first, and ends after an error. It reads little
	// more than it has yielded.
	List(ctx context.Context, folder string) iter.Seq2[Name, error]
}

// ErrListChanged is wrapped by the error of a List that failed only since a marker was deleted meanwhile.
var ErrListChanged = errors.New("the folder changed while it was listed")

// Stored names hold these, so they never change.
const (
	dataFolder     = "data/"
	releasedFolder = "released/"
	// markerTime has a fixed width, so that names sort by it.
	markerTime = "20060102T150405.000000000Z"
)

func pendingFolder(sender string) string { return "pending/" + sender + "/" }

// A Name is that of a blob, or of a marker that says what happened to one at some time.
type Name struct {
	Folder string
	At     time.Time
	Key    string
}

func blobName(key string) Name { return Name{Folder: dataFolder, Key: key} }

// IsBlob is false for a marker.
func (n Name) IsBlob() bool { return n.Folder == dataFolder }

// String returns the name as a path. Those of a folder's markers sort by time.
func (n Name) String() string {
	if n.IsBlob() {
		return n.Folder + n.Key
	}
	return n.Folder + n.At.UTC().Format(markerTime) + "-" + n.Key
}

// ParseMarker is the inverse of [Name.String] for the markers of a folder.
func ParseMarker(folder, path string) (_ Name, ok bool) {
	stamp, key, _ := strings.Cut(strings.TrimPrefix(path, folder), "-")
	at, err := time.Parse(markerTime, stamp)
	name := Name{folder, at, key}
	return name, err == nil && checkKey(key) == nil && name.String() == path
}
