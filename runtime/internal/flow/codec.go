package flow

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"
)

// compressFrom is the size at which compressing costs less than carrying.
const compressFrom = 16 << 10

var zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}

// The constructors fail only on invalid options.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxSize))
		return decoder
	})
)

// Encode returns the message body for an envelope: JSON, in a zstd frame if it
// is large.
func Encode(e *Envelope) ([]byte, error) {
	// Data is known to be valid, so it is spliced in rather than scanned again.
	head := *e
	head.Data = nil
	body, err := json.Marshal(&head)
	if err != nil {
		return nil, unsendable("%w", err)
	}
	if len(e.Data) > 0 {
		body = slices.Concat(body[:len(body)-1], []byte(`,"data":`), e.Data, []byte("}"))
	}
	if len(body) > MaxSize {
		return nil, unsendable("it has %d bytes, and the limit before compression is %d", len(body), MaxSize)
	}
	if len(body) >= compressFrom {
		body = compressor().EncodeAll(body, nil)
	}
	if len(body) > MaxWireSize {
		return nil, unsendable("it has %d bytes after compression, and the limit is %d", len(body), MaxWireSize)
	}
	return body, nil
}

// Decode reads a message body, whoever wrote it.
func Decode(body []byte) (*Envelope, error) {
	if bytes.HasPrefix(body, zstdMagic) {
		var err error
		if body, err = decompressor().DecodeAll(body, nil); err != nil {
			return nil, fmt.Errorf("cannot decompress the message within %d bytes: %w", MaxSize, err)
		}
	}
	var e Envelope
	err := json.Unmarshal(body, &e)
	switch {
	case e.Version > Version: // its fields may have other types, so this goes before err
		return nil, fmt.Errorf("the envelope has version %d, and this service reads up to %d; upgrade matsgen and reissue the message", e.Version, Version)
	case err != nil:
		return nil, fmt.Errorf("not a matsgen envelope: %w", err)
	case e.Version < 1 || e.ID == uuid.Nil || e.Flow.ID == uuid.Nil || e.To == "":
		return nil, errors.New("not a matsgen envelope: it lacks a version, an id or an address")
	}
	for _, caller := range e.Stack {
		if err := checkAddress(caller.To); err != nil {
			return nil, err
		}
	}
	return &e, nil
}

// checkAddress keeps a reply that no broker would take out of the outbox.
func checkAddress(to string) error {
	if to == "" || to[0] == '~' || len(to) > MaxEndpointID+1+MaxName {
		return fmt.Errorf("the envelope's stack names the impossible caller %q", Cut(to, MaxEndpointID))
	}
	return nil
}
