package flow

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	fastjson "github.com/goccy/go-json"
	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"
)

// compressFrom is the size at which compressing costs less than carrying.
const compressFrom = 16 << 10

var (
	zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}
	// attachedMagic is followed by the envelope's length in four bytes, the
	// envelope, and the data of its attachments.
	attachedMagic = []byte("MATS")
)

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
// is large, with any attachments after it.
func Encode(e *Envelope) ([]byte, error) {
	// Data is known to be valid, so it is spliced in rather than scanned again.
	head := *e
	if head.Data = nil; len(e.Results) > 0 {
		head.Version = NewestVersion
	}
	body, err := json.Marshal(&head)
	if err != nil {
		return nil, unsendable("%w", err)
	}
	if data := e.input(); len(data) > 0 {
		body = slices.Concat(body[:len(body)-1], []byte(`,"data":`), data, []byte("}"))
	}
	if len(body) > MaxSize {
		return nil, unsendable("it has %d bytes, and the limit before compression is %d", len(body), MaxSize)
	}
	if len(body) >= compressFrom {
		body = compressor().EncodeAll(body, nil)
	}
	parts, size := [][]byte{nil, body}, len(body)
	for _, attachment := range e.Attachments {
		parts, size = append(parts, attachment.Data), size+len(attachment.Data)
	}
	if size > MaxWireSize {
		return nil, unsendable("it has %d bytes after compression, and the limit is %d", size, MaxWireSize)
	}
	if size == len(body) {
		return body, nil
	}
	parts[0] = binary.BigEndian.AppendUint32(slices.Clip(attachedMagic), uint32(len(body)))
	return slices.Concat(parts...), nil
}

// Decode reads a message body, whoever wrote it.
func Decode(body []byte) (*Envelope, error) {
	if len(body) > MaxWireSize+len(attachedMagic)+4 {
		return nil, fmt.Errorf("the message has %d bytes, and the limit is %d", len(body), MaxWireSize)
	}
	var attached []byte
	if rest, framed := bytes.CutPrefix(body, attachedMagic); framed && len(rest) >= 4 {
		size := min(int64(binary.BigEndian.Uint32(rest)), int64(len(rest)-4))
		body, attached = rest[4:4+size], rest[4+size:]
	}
	if bytes.HasPrefix(body, zstdMagic) {
		var err error
		if body, err = decompressor().DecodeAll(body, nil); err != nil {
			return nil, fmt.Errorf("cannot decompress the message within %d bytes: %w", MaxSize, err)
		}
	}
	var e Envelope
	err := fastjson.Unmarshal(body, &e)
	switch {
	case e.Version > NewestVersion: // its fields may have other types, so this goes before err
		return nil, fmt.Errorf("the envelope has version %d, and this service reads up to %d; upgrade matsgen and reissue the message", e.Version, NewestVersion)
	case err != nil:
		return nil, fmt.Errorf("not a matsgen envelope: %w", err)
	case e.Version < 1 || e.ID == uuid.Nil || e.Flow.ID == uuid.Nil || e.To == "":
		return nil, errors.New("not a matsgen envelope: it lacks a version, an id or an address")
	}
	for i := range e.Attachments {
		a := &e.Attachments[i]
		if a.Size < 0 || a.Size > len(attached) {
			return nil, fmt.Errorf("the message ends within its attachment %q", Cut(a.Name, MaxName))
		}
		a.Data, attached = attached[:a.Size:a.Size], attached[a.Size:]
	}
	if e.Return.Branches > 0 && e.Return.Wait == uuid.Nil && len(e.Data) > 0 {
		if err := json.Unmarshal(e.Data, &e.Results); err != nil || len(e.Results) != e.Return.Branches {
			return nil, fmt.Errorf("the envelope does not hold the %d answers of its gather", e.Return.Branches)
		}
	}
	err = e.checkAddresses()
	for _, caller := range e.Stack {
		err = cmp.Or(err, checkAddress(caller.To), caller.checkAddresses())
	}
	if err != nil {
		return nil, err
	}
	return &e, nil
}

func (c Context) checkAddresses() (err error) {
	if c.Return.Undo != "" {
		err = checkAddress(c.Return.Undo)
	}
	for _, undo := range c.Undos {
		if err = cmp.Or(err, checkAddress(undo.To)); len(undo.Requests) == 0 {
			return errors.New("the envelope holds an undo with no request")
		}
	}
	return err
}

// checkAddress keeps a message that no broker would take out of the outbox.
func checkAddress(to string) error {
	if to == "" || to[0] == '~' || strings.ContainsAny(to, "\r\n") || len(to) > MaxEndpointID+1+MaxName {
		return fmt.Errorf("the envelope names the impossible address %q", Cut(to, MaxEndpointID))
	}
	return nil
}
