package flow

import (
	"encoding/json"
	"fmt"
)

type releasedBlobs struct {
	Keys []string `json:"blobs"`
}

// EncodeReleasedBlobs returns the body of a message for ReleasedBlobsQueue.
func EncodeReleasedBlobs(keys []string) []byte {
	body, _ := json.Marshal(releasedBlobs{keys}) // strings always encode
	return body
}

// DecodeReleasedBlobs is the inverse of EncodeReleasedBlobs.
func DecodeReleasedBlobs(body []byte) (keys []string, err error) {
	var released releasedBlobs
	if err := json.Unmarshal(body, &released); err != nil {
		return nil, fmt.Errorf("not a list of released blobs: %w", err)
	}
	return released.Keys, nil
}

// BlobKeys returns the keys of those attachments that are in a blob store.
func BlobKeys(attachments []Attachment) (keys []string) {
	for _, a := range attachments {
		if a.Blob != "" {
			keys = append(keys, a.Blob)
		}
	}
	return keys
}
