package flow

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// largeSize is the size past which envelopes are decoded one at a time. Decoding takes a
// few times that size for a moment, and a body of a few kilobytes can ask for it.
const largeSize = 1 << 20

var decodingLarge sync.Mutex

// decodeEnvelope reads JSON that may be compressed.
func decodeEnvelope(body []byte) (*Envelope, error) {
	if !bytes.HasPrefix(body, zstdMagic) {
		defer waitForRoom(len(body))()
		return parseEnvelope(body)
	}
	// The size in the first frame is only a guess, since others may follow.
	size := largeSize
	if header := new(zstd.Header); header.Decode(body) == nil && header.HasFCS {
		size = int(min(header.FrameContentSize, MaxSize))
	}
	for ; size < MaxSize; size = max(8*size, largeSize) {
		if e, err := decodeWithin(body, size); !errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			return e, err
		}
	}
	return decodeWithin(body, MaxSize)
}

// decodeWithin gives the decompressor a buffer that it may not grow, or it would copy
// all that it has for each further frame.
func decodeWithin(body []byte, size int) (*Envelope, error) {
	defer waitForRoom(size)()
	plain, err := decompressor().DecodeAll(body, make([]byte, 0, size))
	if err != nil {
		return nil, fmt.Errorf("cannot decompress the message within %d bytes: %w", MaxSize, err)
	}
	return parseEnvelope(plain)
}

// waitForRoom waits until an envelope of the size may be decoded.
func waitForRoom(size int) (done func()) {
	if size <= largeSize {
		return func() {}
	}
	decodingLarge.Lock()
	if size > MaxSize/2 {
		// Left to its own pace, the collector lets the copies of earlier envelopes
		// pile up until they double the heap.
		runtime.GC()
	}
	return decodingLarge.Unlock
}
